import java.util.Arrays;

/** Runs another main class, and halts when the test that started it is gone. */
public final class Tether {
  private Tether() {}

  public static void main(String[] args) throws ReflectiveOperationException {
    ProcessHandle.current()
        .parent()
        .ifPresent(test -> test.onExit().thenRun(() -> Runtime.getRuntime().halt(1)));
    Object rest = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
  }
}
