import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.util.Arrays;
import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.Event;

/** The `table-router` plugin: one streaming pass, and the time spliced into the body. */
public final class TableRouter extends EventByEvent {
  private Map<String, String> tables;

  @Override
  public void configure(Context context) {
    tables = context.getSubProperties("table.");
  }

  @Override
  public Event intercept(Event event) {
    byte[] body = event.getBody();
    String time = "";
    String agent = "";
    String millis;
    try (JsonParser parser = JSON.createParser(body)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (field) {
          case "@timestamp" -> time = parser.getText();
          case "http_user_agent" -> agent = parser.getText();
          default -> {}
        }
        parser.skipChildren();
      }
      if (agent.equals("clb-healthcheck") || agent.startsWith("kube-probe")) {
        return null;
      }
      millis = Long.toString(Instant.parse(time).toEpochMilli());
    } catch (IOException | DateTimeParseException unreadable) {
      return null;
    }
    Map<String, String> headers = event.getHeaders();
    headers.put("timestamp", millis);
    headers.put("table", tables.getOrDefault(headers.get("topic"), "other"));

    byte[] ending = (",\"timestamp\":" + millis + "}").getBytes(StandardCharsets.US_ASCII);
    byte[] stamped = Arrays.copyOf(body, body.length - 1 + ending.length);
    System.arraycopy(ending, 0, stamped, body.length - 1, ending.length);
    event.setBody(stamped);
    return event;
  }
}
