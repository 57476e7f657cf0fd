import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.flume.Event;

/** The `tab-joiner` plugin: validated without a tree, and never decoded to a string. */
public final class TabJoiner extends EventByEvent {
  @Override
  public Event intercept(Event event) {
    byte[] body = event.getBody();
    if (!isJson(body)) {
      return null;
    }
    Map<String, String> headers = event.getHeaders();
    byte[] before = (headers.getOrDefault("topic", "") + "\t").getBytes(StandardCharsets.UTF_8);
    byte[] after =
        String.join(
                "\t",
                "",
                headers.getOrDefault("partition", ""),
                headers.getOrDefault("offset", ""),
                headers.getOrDefault("key", ""),
                Long.toString(System.currentTimeMillis()))
            .getBytes(StandardCharsets.UTF_8);
    ByteBuffer row = ByteBuffer.allocate(before.length + body.length + after.length);
    event.setBody(row.put(before).put(body).put(after).array());
    return event;
  }

  private static boolean isJson(byte[] body) {
    try (JsonParser parser = JSON.createParser(body)) {
      boolean isContainer = parser.nextToken() != null && parser.currentToken().isStructStart();
      return isContainer && parser.skipChildren().nextToken() == null;
    } catch (IOException notJson) {
      return false;
    }
  }
}
