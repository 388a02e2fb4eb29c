import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.function.Supplier;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serializer;

/** Flat JSON objects through Jackson's streaming API, with no tree and no reflection. */
final class Json {
  private static final JsonFactory FACTORY = new JsonFactory();

  /** Takes the fields that it needs. The parser skips the other values without decoding them. */
  interface Readable {
    void read(String field, JsonParser value) throws IOException;
  }

  interface Fields<T> {
    void write(T row, JsonGenerator out) throws IOException;
  }

  static <T extends Readable> Deserializer<T> reader(Supplier<T> empty) {
    return (topic, bytes) -> {
      if (bytes == null) {
        return null;
      }
      try (JsonParser parser = FACTORY.createParser(bytes)) {
        T row = empty.get();
        parser.nextToken();
        for (String field; (field = parser.nextFieldName()) != null; ) {
          parser.nextToken();
          row.read(field, parser);
        }
        return row;
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    };
  }

  static <T> Serializer<T> writer(Fields<T> fields) {
    return (topic, row) -> {
      if (row == null) {
        return null;
      }
      var bytes = new ByteArrayOutputStream(128);
      try (JsonGenerator out = FACTORY.createGenerator(bytes)) {
        out.writeStartObject();
        fields.write(row, out);
        out.writeEndObject();
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
      return bytes.toByteArray();
    };
  }
}
