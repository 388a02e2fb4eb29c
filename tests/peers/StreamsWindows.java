import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.kstream.internals.*;

/**
 * Reads a topic of one-second windows and one of sessions with the classes of Kafka Streams. For
 * each record it prints the key, the window, and whether Streams would have written the same bytes
 * to the same partition. Arguments: the broker and the two topics.
 */
public class StreamsWindows {
  public static void main(String[] args) {
    var keys = Serdes.String();
    print(args[0], args[1], new TimeWindowedSerializer<>(keys.serializer()),
        new TimeWindowedDeserializer<>(keys.deserializer(), 1000L));
    print(args[0], args[2], new SessionWindowedSerializer<>(keys.serializer()),
        new SessionWindowedDeserializer<>(keys.deserializer()));
  }

  static void print(String broker, String topic, WindowedSerializer<String> serializer,
      Deserializer<Windowed<String>> deserializer) {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", broker, "isolation.level", "read_committed");
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes)) {
      var partitions = consumer.partitionsFor(topic).stream()
          .map(info -> new TopicPartition(topic, info.partition())).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      var ends = consumer.endOffsets(partitions);
      var partitioner = new WindowedStreamPartitioner<String, byte[]>(serializer);
      while (partitions.stream().anyMatch(own -> consumer.position(own) < ends.get(own))) {
        for (var record : consumer.poll(Duration.ofMillis(200))) {
          var key = deserializer.deserialize(topic, record.key());
          var chosen = partitioner.partitions(topic, key, record.value(), partitions.size());
          var same = chosen.equals(Optional.of(Set.of(record.partition())))
              && Arrays.equals(record.key(), serializer.serialize(topic, key));
          var window = key.window();
          System.out.println(key.key() + " " + window.start() + " " + window.end() + " " + same);
        }
      }
    }
  }
}
