import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.function.Supplier;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The harness's queries as topologies. Each writes the same bytes as Freshet does. */
final class Workloads {
  private static final Serde<Long> LONG = Serdes.Long();
  private static final Duration GRACE = Duration.ofSeconds(5);
  private static final Duration MINUTE = Duration.ofMinutes(1);
  private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
  private static final Aggregator<Long, Rows.Price, Long> ADD = (key, row, sum) -> sum + row.price;
  private static final Json.Fields<Long> TOTAL = (sum, out) -> out.writeNumberField("TOTAL", sum);

  private record Pair<L, R>(L left, R right) {}

  private final StreamsBuilder builder = new StreamsBuilder();
  private final List<String> inputs;
  private final String output;
  private final Stopwatch stopwatch;

  Workloads(List<String> inputs, String output, Stopwatch stopwatch) {
    this.inputs = inputs;
    this.output = output;
    this.stopwatch = stopwatch;
  }

  Topology build(String workload, Properties settings) {
    switch (workload) {
      case "filter" -> filter();
      case "sum-1k", "sum-2m" -> sum();
      case "table-join" -> tableJoin();
      case "tumbling" -> windows(TimeWindows.ofSizeAndGrace(MINUTE, GRACE));
      case "hopping" -> windows(TimeWindows.ofSizeAndGrace(MINUTE, GRACE).advanceBy(TEN_SECONDS));
      case "session" -> sessions();
      case "stream-join" -> streamJoin();
      case "stream-table-join" -> streamTableJoin();
      default -> throw new IllegalArgumentException("no topology for " + workload);
    }
    return builder.build(settings);
  }

  private void filter() {
    write(
        builder.stream(inputs.get(0), consumed(Rows.Order::new, null))
            .filter((key, order) -> order.status.equals("paid")),
        LONG,
        (order, out) -> {
          out.writeNumberField("ID", order.id);
          out.writeStringField("PRODUCT", order.product);
          out.writeNumberField("AMOUNT", order.quantity * order.price);
        });
  }

  private void sum() {
    var totals = grouped().aggregate(() -> 0L, ADD, Materialized.with(LONG, LONG));
    write(totals.toStream(), LONG, TOTAL);
  }

  private void tableJoin() {
    KTable<Long, Rows.Account> accounts =
        builder.table(inputs.get(1), consumed(Rows.Account::new, Rows.Account::write));
    write(
        customers(0).join(accounts, Pair::new).toStream(),
        LONG,
        (pair, out) -> {
          out.writeStringField("NAME", pair.left.name);
          out.writeStringField("CITY", pair.left.city);
          out.writeNumberField("BALANCE", pair.right.balance);
        });
  }

  private void windows(TimeWindows windows) {
    write(
        grouped()
            .windowedBy(windows)
            .aggregate(() -> 0L, ADD, Materialized.with(LONG, LONG))
            .toStream(),
        WindowedSerdes.timeWindowedSerdeFrom(Long.class, windows.size()),
        TOTAL);
  }

  private void sessions() {
    write(
        grouped()
            .windowedBy(SessionWindows.ofInactivityGapAndGrace(TEN_SECONDS, GRACE))
            .aggregate(() -> 0L, ADD, (key, a, b) -> a + b, Materialized.with(LONG, LONG))
            .toStream(),
        WindowedSerdes.sessionWindowedSerdeFrom(Long.class),
        TOTAL);
  }

  private void streamJoin() {
    var windows = JoinWindows.ofTimeDifferenceAndGrace(TEN_SECONDS, GRACE);
    Serde<Rows.Price> price = serde(Rows.Price::new, Rows.Price::write);
    write(
        prices(0).join(prices(1), Pair::new, windows, StreamJoined.with(LONG, price, price)),
        LONG,
        (pair, out) -> {
          out.writeNumberField("BILLED", pair.left.price);
          out.writeNumberField("PAID", pair.right.price);
        });
  }

  private void streamTableJoin() {
    write(
        prices(0).join(customers(1), Pair::new),
        LONG,
        (pair, out) -> {
          out.writeNumberField("PRICE", pair.left.price);
          out.writeStringField("NAME", pair.right.name);
          out.writeStringField("CITY", pair.right.city);
        });
  }

  private KStream<Long, Rows.Price> prices(int input) {
    return builder.stream(inputs.get(input), consumed(Rows.Price::new, Rows.Price::write));
  }

  private KGroupedStream<Long, Rows.Price> grouped() {
    return prices(0).groupByKey();
  }

  private KTable<Long, Rows.Customer> customers(int input) {
    return builder.table(inputs.get(input), consumed(Rows.Customer::new, Rows.Customer::write));
  }

  /** {@code stored} writes the value into a state store, if it goes into one. */
  private <T extends Json.Readable> Consumed<Long, T> consumed(
      Supplier<T> empty, Json.Fields<T> stored) {
    return Consumed.with(LONG, serde(empty, stored))
        .withTimestampExtractor(
            (record, partitionTime) -> {
              stopwatch.sawRecord();
              return record.timestamp();
            });
  }

  private static <T extends Json.Readable> Serde<T> serde(Supplier<T> empty, Json.Fields<T> out) {
    return Serdes.serdeFrom(Json.writer(out), Json.reader(empty));
  }

  private <K, V> void write(KStream<K, V> results, Serde<K> key, Json.Fields<V> fields) {
    Serde<V> value =
        Serdes.serdeFrom(
            Json.writer(fields),
            (topic, bytes) -> {
              throw new UnsupportedOperationException("results are only written");
            });
    results.to(output, Produced.with(key, value));
  }
}
