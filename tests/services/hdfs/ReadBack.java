import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import io.airlift.compress.lzo.LzopCodec;
import io.airlift.compress.zstd.ZstdCodec;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.avro.file.DataFileStream;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BinaryComparable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.io.compress.ZStandardCodec;
import org.apache.hadoop.util.ReflectionUtils;

/** Prints each record under a directory as a JSON array: file, kind, key and body. */
public final class ReadBack {
  private static final Gson JSON = new Gson();

  private final Configuration hadoop;
  private final CompressionCodecFactory codecs;
  private final FileSystem fs;
  private final PrintStream out;

  ReadBack(FileSystem fs, PrintStream out) {
    this.fs = fs;
    this.out = out;
    // Hadoop's own zstd codec needs a native library, and it has no lzop codec.
    hadoop =
        new Configuration(fs.getConf()) {
          @Override
          public Class<?> getClassByName(String name) throws ClassNotFoundException {
            boolean zstd = name.equals(ZStandardCodec.class.getName());
            return zstd ? ZstdCodec.class : super.getClassByName(name);
          }
        };
    hadoop.set("io.compression.codecs", ZstdCodec.class.getName() + "," + LzopCodec.class.getName());
    codecs = new CompressionCodecFactory(hadoop);
  }

  /** Reads a local directory. */
  public static void main(String[] args) throws IOException {
    var out = new PrintStream(new BufferedOutputStream(System.out), false, UTF_8);
    var disk = FileSystem.getLocal(new Configuration()).getRawFileSystem();
    new ReadBack(disk, out).directory(new Path(args[0]), "");
    out.flush();
  }

  /** Skips the names that Hive skips. */
  void directory(Path path, String prefix) throws IOException {
    FileStatus[] entries = fs.listStatus(path, entry -> !entry.getName().matches("[._].*"));
    Arrays.sort(entries);
    for (FileStatus entry : entries) {
      String name = prefix + entry.getPath().getName();
      if (entry.isDirectory()) {
        directory(entry.getPath(), name + "/");
        continue;
      }
      try (InputStream in = fs.open(entry.getPath())) {
        switch (new String(in.readNBytes(3), UTF_8)) {
          case "SEQ" -> sequenceFile(entry.getPath(), name);
          case "Obj" -> avro(entry.getPath(), name);
          default -> text(entry.getPath(), name);
        }
      } catch (IOException | RuntimeException e) {
        throw new IOException("cannot read " + name + ": " + e, e);
      }
    }
  }

  private void sequenceFile(Path file, String name) throws IOException {
    try (var reader = new SequenceFile.Reader(hadoop, SequenceFile.Reader.file(file))) {
      Class<? extends Writable> type = reader.getValueClass().asSubclass(Writable.class);
      String kind = "sequence-file " + type.getSimpleName() + nameOf(reader.getCompressionCodec());
      LongWritable key = new LongWritable();
      Writable value = ReflectionUtils.newInstance(type, hadoop);
      while (reader.next(key, value)) {
        BinaryComparable body = (BinaryComparable) value;
        print(name, kind, key.toString(), new String(body.getBytes(), 0, body.getLength(), UTF_8));
      }
    }
  }

  private void avro(Path file, String name) throws IOException {
    var records = new GenericDatumReader<GenericRecord>();
    try (var events = new DataFileStream<>(fs.open(file), records)) {
      String codec = events.getMetaString("avro.codec");
      String kind = "avro " + events.getSchema().getFullName() + " " + codec;
      for (GenericRecord event : events) {
        Map<String, String> headers = new TreeMap<>();
        ((Map<?, ?>) event.get("headers")).forEach((k, v) -> headers.put(k + "", v + ""));
        String body = UTF_8.decode((ByteBuffer) event.get("body")).toString();
        print(name, kind, headers.toString(), body);
      }
    }
  }

  private void text(Path file, String name) throws IOException {
    CompressionCodec codec = codecs.getCodec(file);
    try (InputStream raw = fs.open(file);
        InputStream in = codec == null ? raw : codec.createInputStream(raw)) {
      String text = new String(in.readAllBytes(), UTF_8);
      if (!text.isEmpty()) {
        String unended = text.endsWith("\n") ? text.substring(0, text.length() - 1) : text;
        for (String line : unended.split("\n", -1)) {
          print(name, "text" + nameOf(codec), "", line);
        }
      }
    }
  }

  private static String nameOf(CompressionCodec codec) {
    return codec == null ? "" : " " + codec.getClass().getSimpleName();
  }

  private void print(String name, String kind, String key, String body) {
    out.println(JSON.toJson(List.of(name, kind, key, body)));
  }
}
