import java.io.PrintWriter;
import java.time.Duration;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs one streaming query twice. The first run warms the JVM and writes the final rows; the second
 * is timed, and writes to a table with the options SINK.
 *
 * <p>Usage: Main.java PARALLELISM OUTPUT SINK CHECKPOINTS QUERY DECLARATION...
 */
public final class Main {
  private static final DateTimeFormatter TIMESTAMP =
      DateTimeFormatter.ofPattern("yyyy-MM-dd'T'HH:mm:ss.SSS");

  public static void main(String[] args) throws Exception {
    Map<String, String> settings =
        Map.of(
            "parallelism.default", args[0],
            "pipeline.object-reuse", "true",
            "restart-strategy.type", "none",
            "table.local-time-zone", "UTC",
            "table.exec.mini-batch.enabled", "true",
            "table.exec.mini-batch.allow-latency", "2 s",
            "table.exec.mini-batch.size", "50000");
    TableEnvironment environment = TableEnvironment.create(Configuration.fromMap(settings));
    List.of(args).subList(5, args.length).forEach(environment::executeSql);
    write(environment.sqlQuery(args[4]), args[1]);
    if (!args[3].isEmpty()) {
      environment.getConfig().set("execution.checkpointing.dir", args[3]);
      environment.getConfig().set("execution.checkpointing.interval", "10 s");
    }
    System.gc();

    // Planning and the start of the cluster are over when this returns, and are not timed.
    var job = environment.executeSql("CREATE TABLE sink WITH (" + args[2] + ") AS " + args[4]);
    System.out.println("start");
    Duration cpuBefore = cpu();
    long startedAt = System.nanoTime();
    job.await();
    double seconds = (System.nanoTime() - startedAt) / 1e9;
    System.out.println("stop " + seconds + " " + cpu().minus(cpuBefore).toNanos() / 1e9);
    System.exit(0);
  }

  /** Flink's own file sink takes no retractions. */
  private static void write(Table result, String path) throws Exception {
    List<String> names = result.getResolvedSchema().getColumnNames();
    Map<String, Integer> counts = new HashMap<>();
    try (var changes = result.execute().collect()) {
      changes.forEachRemaining(
          row -> {
            boolean adds = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
            counts.merge(json(names, row), adds ? 1 : -1, (a, b) -> a + b == 0 ? null : a + b);
          });
    }
    try (var file = new PrintWriter(path)) {
      counts.forEach((line, count) -> file.print(line.repeat(count)));
    }
  }

  /** As Freshet spells a row. The inputs hold no text that needs escaping. */
  private static String json(List<String> names, Row row) {
    StringJoiner line = new StringJoiner(",", "{", "}\n");
    for (int index = 0; index < names.size(); index++) {
      Object value = row.getField(index);
      if (value instanceof LocalDateTime time) {
        value = TIMESTAMP.format(time);
      }
      String name = names.get(index).toUpperCase(Locale.ROOT);
      line.add('"' + name + "\":" + (value instanceof String ? "\"" + value + '"' : value));
    }
    return line.toString();
  }

  private static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }
}
