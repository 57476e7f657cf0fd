import java.io.File;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;

/**
 * Runs {@link Warehouse} with the given directories of site files on its class path. Hive 2 and 3
 * insist on a URLClassLoader, which the JDK's own no longer is.
 */
public final class Launcher {
  private Launcher() {}

  public static void main(String[] directories) throws Exception {
    List<String> entries = new ArrayList<>(List.of(directories));
    entries.addAll(List.of(System.getProperty("java.class.path").split(File.pathSeparator)));
    List<URL> urls = new ArrayList<>();
    for (String entry : entries) {
      urls.add(new File(entry).toURI().toURL());
    }
    ClassLoader loader =
        new URLClassLoader(urls.toArray(new URL[0]), ClassLoader.getPlatformClassLoader());
    Thread.currentThread().setContextClassLoader(loader);
    loader.loadClass("Warehouse").getMethod("serve").invoke(null);
  }
}
