import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import org.apache.flume.Event;

/** The `envelope-router` plugin: one streaming pass, and `data` copied as it stands. */
public final class EnvelopeRouter extends EventByEvent {
  @Override
  public Event intercept(Event event) {
    byte[] body = event.getBody();
    byte[] data = null;
    String name = null;
    String project = null;
    String day = null;
    try (JsonParser parser = JSON.createParser(body)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        JsonToken value = parser.nextToken();
        switch (field) {
          case "name" -> name = parser.getValueAsString();
          case "project" -> project = parser.getValueAsString();
          case "pkDay" -> day = parser.getValueAsString();
          case "data" -> data = value == JsonToken.START_OBJECT ? slice(parser, body) : null;
          default -> {}
        }
        parser.skipChildren();
      }
    } catch (IOException notJson) {
      return null;
    }
    if (data == null || name == null || day == null || day.length() != 10) {
      return null;
    }
    Map<String, String> headers = event.getHeaders();
    headers.put("name", name.toLowerCase(Locale.ROOT));
    boolean hasProject = project != null && !project.isEmpty();
    headers.put("project", hasProject ? project.toLowerCase(Locale.ROOT) : "none");
    headers.put("pk_year", day.substring(0, 4));
    headers.put("pk_month", day.substring(0, 7));
    headers.put("pk_day", day);
    event.setBody(data);
    return event;
  }

  /** The bytes of the object that the parser has just entered. */
  private static byte[] slice(JsonParser parser, byte[] body) throws IOException {
    int start = (int) parser.getCurrentLocation().getByteOffset() - 1;
    parser.skipChildren();
    return Arrays.copyOfRange(body, start, (int) parser.getCurrentLocation().getByteOffset());
  }
}
