import java.time.Duration;

/** Times the stretch from the first record read to the last commit, for the harness. */
final class Stopwatch {
  private volatile boolean armed;
  private boolean running;
  private long startedAt;
  private Duration cpuBefore;

  /** One that is not armed measures and prints nothing. */
  Stopwatch(boolean armed) {
    this.armed = armed;
  }

  void sawRecord() {
    if (armed) {
      start();
    }
  }

  private synchronized void start() {
    if (!running) {
      running = true;
      armed = false;
      System.out.println("start");
      cpuBefore = cpu();
      startedAt = System.nanoTime();
    }
  }

  synchronized void stop() {
    if (running) {
      double seconds = (System.nanoTime() - startedAt) / 1e9;
      System.out.println("stop " + seconds + " " + cpu().minus(cpuBefore).toNanos() / 1e9);
    }
  }

  private static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }
}
