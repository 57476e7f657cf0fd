import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.zip.GZIPOutputStream;
import org.apache.hadoop.io.compress.CompressionOutputStream;
import org.apache.hadoop.io.compress.Compressor;
import org.apache.hadoop.io.compress.GzipCodec;

/** Gzip at level 3, as flumewasm writes it. Hadoop's own codec would do the harder level 6. */
public final class QuickGzipCodec extends GzipCodec {
  private static final int LEVEL = 3;
  private static final int BUFFER_BYTES = 1 << 16;

  @Override
  public CompressionOutputStream createOutputStream(OutputStream out, Compressor unused) {
    return new Members(out);
  }

  private static final class Member extends GZIPOutputStream {
    Member(OutputStream out) throws IOException {
      super(out, BUFFER_BYTES);
      def.setLevel(LEVEL);
    }

    void end() throws IOException {
      finish();
      def.end();
    }
  }

  /** Flume finishes a gzip member with each batch. */
  private static final class Members extends CompressionOutputStream {
    private Member member;
    private OutputStream buffer;

    Members(OutputStream out) {
      super(out);
    }

    private OutputStream current() throws IOException {
      if (member == null) {
        member = new Member(out);
        buffer = new BufferedOutputStream(member, BUFFER_BYTES);
      }
      return buffer;
    }

    @Override
    public void write(int oneByte) throws IOException {
      current().write(oneByte);
    }

    @Override
    public void write(byte[] bytes, int offset, int length) throws IOException {
      current().write(bytes, offset, length);
    }

    @Override
    public void finish() throws IOException {
      if (member != null) {
        buffer.flush();
        member.end();
        member = null;
      }
    }

    @Override
    public void resetState() {}
  }
}
