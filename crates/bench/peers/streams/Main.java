import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.KafkaStreams;

/**
 * Runs one workload twice in one JVM: first to warm it up, then measured.
 *
 * <p>Arguments: brokers, threads, commit interval in ms, state directory, workload, output topic,
 * warm-up output topic, input topics. With an empty warm-up topic, it runs once and until killed.
 */
public final class Main {
  private static final Duration WARM_UP = Duration.ofSeconds(15);
  private static final Duration TIME_LIMIT = Duration.ofMinutes(30);

  private final Properties settings = new Properties();
  private final String workload;
  private final List<String> inputs;
  private final Admin admin;

  private Main(String[] args) {
    workload = args[4];
    inputs = List.of(args).subList(7, args.length);
    admin = Admin.create(Map.of("bootstrap.servers", args[0]));
    settings.put("bootstrap.servers", args[0]);
    settings.put("num.stream.threads", args[1]);
    settings.put("commit.interval.ms", args[2]);
    settings.put("state.dir", args[3]);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("topology.optimization", "all");
    settings.put("statestore.cache.max.bytes", 64 << 20);
    settings.put("producer.batch.size", 128 << 10);
    settings.put("producer.linger.ms", 50);
    settings.put("producer.compression.type", "none");
    settings.put("consumer.max.poll.records", 5000);
    settings.put("buffered.records.per.partition", 10000);
    // The first thread to join soon hears of the others, and shares the partitions with them.
    settings.put("consumer.heartbeat.interval.ms", 200);
  }

  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    Main main = new Main(args);
    if (args[6].isEmpty()) {
      String failureTimeout = System.getenv("STREAMS_FAILURE_TIMEOUT_MS");
      if (failureTimeout == null) {
        // A static member takes over at once, without waiting for the killed one's session to end.
        main.settings.put("consumer.group.instance.id", "only");
      } else {
        main.settings.put("consumer.session.timeout.ms", failureTimeout);
        main.settings.put("num.standby.replicas", 1);
        // The least allowed.
        main.settings.put("probing.rebalance.interval.ms", 60_000);
      }
      main.start(args[5], new Stopwatch(false));
      Thread.currentThread().join();
    }
    main.run(args[6], new Stopwatch(false), WARM_UP);
    if (!main.run(args[5], new Stopwatch(true), TIME_LIMIT)) {
      throw new IllegalStateException("the input was not finished in " + TIME_LIMIT);
    }
    main.admin.close();
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private KafkaStreams start(String output, Stopwatch stopwatch) {
    settings.put("application.id", output + "-app");
    var topology = new Workloads(inputs, output, stopwatch).build(workload, settings);
    var streams = new KafkaStreams(topology, settings);
    streams.setUncaughtExceptionHandler(
        error -> {
          fail(error);
          return null;
        });
    streams.start();
    return streams;
  }

  /** Whether all input was processed and committed within the limit. */
  private boolean run(String output, Stopwatch stopwatch, Duration limit) throws Exception {
    Map<TopicPartition, Long> ends = ends();
    try (var streams = start(output, stopwatch)) {
      String application = settings.getProperty("application.id");
      long deadline = System.nanoTime() + limit.toNanos();
      while (!hasCommitted(application, ends)) {
        if (System.nanoTime() > deadline) {
          return false;
        }
        Thread.sleep(100);
      }
      stopwatch.stop();
      return true;
    }
  }

  /** The offset after each input partition's last record. */
  private Map<TopicPartition, Long> ends() throws Exception {
    Map<TopicPartition, OffsetSpec> wanted = new HashMap<>();
    for (var topic : admin.describeTopics(inputs).allTopicNames().get().values()) {
      for (var partition : topic.partitions()) {
        wanted.put(new TopicPartition(topic.name(), partition.partition()), OffsetSpec.latest());
      }
    }
    Map<TopicPartition, Long> ends = new HashMap<>();
    // The input was written in transactions, so a partition's last offset is a commit marker's.
    admin.listOffsets(wanted).all().get().forEach((at, end) -> ends.put(at, end.offset() - 1));
    return ends;
  }

  /** Offsets are committed with the output, and no workload has a repartition topic. */
  private boolean hasCommitted(String group, Map<TopicPartition, Long> ends) throws Exception {
    var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
    for (var end : ends.entrySet()) {
      var offset = committed.get(end.getKey());
      if ((offset == null ? 0 : offset.offset()) < end.getValue()) {
        return false;
      }
    }
    return true;
  }
}
