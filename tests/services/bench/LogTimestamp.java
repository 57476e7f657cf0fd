import java.nio.charset.StandardCharsets;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeParseException;
import org.apache.flume.Event;

/** The `log-timestamp` plugin, with no regular expression and one shared formatter. */
public final class LogTimestamp extends EventByEvent {
  private static final String KEY = "date=";
  private static final DateTimeFormatter FORMAT =
      DateTimeFormatter.ofPattern("yyyy年MM月dd日 HH时mm分ss秒");
  private static final ZoneId ZONE = ZoneId.systemDefault();

  @Override
  public Event intercept(Event event) {
    byte[] body = event.getBody();
    // Latin-1 keeps byte offsets, and costs only a copy.
    int key = new String(body, StandardCharsets.ISO_8859_1).indexOf(KEY);
    if (key < 0) {
      return event;
    }
    int start = key + KEY.length();
    int end = start;
    while (end < body.length && body[end] != ',' && body[end] != '}') {
      end++;
    }
    try {
      String date = new String(body, start, end - start, StandardCharsets.UTF_8);
      long seconds = LocalDateTime.parse(date, FORMAT).atZone(ZONE).toEpochSecond();
      event.getHeaders().put("timestamp", Long.toString(seconds * 1000));
      return event;
    } catch (DateTimeParseException undated) {
      return event;
    }
  }
}
