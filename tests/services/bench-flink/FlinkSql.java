import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.table.api.TableEnvironment;

/**
 * A whole Flink cluster in one JVM. It takes a file of Flink's settings and then statements, and
 * runs each to its end, which a streaming job never reaches.
 */
public final class FlinkSql {
  private FlinkSql() {}

  public static void main(String[] arguments) {
    try (Reader file = Files.newBufferedReader(Path.of(arguments[0]))) {
      Properties settings = new Properties();
      settings.load(file);
      var flink = TableEnvironment.create(ConfigurationUtils.createConfiguration(settings));
      for (int i = 1; i < arguments.length; i++) {
        flink.executeSql(arguments[i]).await();
      }
    } catch (Exception | LinkageError failure) {
      failure.printStackTrace();
    }
    // The cluster's threads would keep the JVM alive.
    Runtime.getRuntime().halt(1);
  }
}
