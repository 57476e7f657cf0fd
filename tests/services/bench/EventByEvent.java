import com.fasterxml.jackson.core.JsonFactory;
import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** An interceptor that is its own builder, and leaves only the work on one event to be written. */
public abstract class EventByEvent implements Interceptor, Interceptor.Builder {
  static final JsonFactory JSON = new JsonFactory();

  @Override
  public final List<Event> intercept(List<Event> events) {
    List<Event> kept = new ArrayList<>(events.size());
    for (Event event : events) {
      if (intercept(event) != null) {
        kept.add(event);
      }
    }
    return kept;
  }

  @Override
  public final Interceptor build() {
    return this;
  }

  @Override
  public void configure(Context context) {}

  @Override
  public final void initialize() {}

  @Override
  public final void close() {}
}
