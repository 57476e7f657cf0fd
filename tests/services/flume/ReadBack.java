import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.apache.avro.file.DataFileStream;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.BinaryComparable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.util.ReflectionUtils;

/** Prints each record under a directory as a JSON array: file, kind, key and body. */
public final class ReadBack {
  private static final Configuration HADOOP = new Configuration();
  private static final Gson JSON = new Gson();
  private static final PrintStream OUT =
      new PrintStream(new BufferedOutputStream(System.out), false, UTF_8);

  private final Path file;
  private final String name;

  private ReadBack(Path root, Path file) {
    this.file = file;
    this.name = root.relativize(file).toString();
  }

  public static void main(String[] args) throws IOException {
    Path root = Path.of(args[0]);
    try (Stream<Path> all = Files.walk(root)) {
      for (Path file : all.filter(Files::isRegularFile).sorted().toList()) {
        if (!file.getFileName().toString().matches("[._].*")) {
          new ReadBack(root, file).read();
        }
      }
    }
    OUT.flush();
  }

  private void read() throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      switch (new String(in.readNBytes(3), UTF_8)) {
        case "SEQ" -> readSequenceFile();
        case "Obj" -> readAvro();
        default -> readText();
      }
    }
  }

  private void readSequenceFile() throws IOException {
    try (var reader = new SequenceFile.Reader(HADOOP, SequenceFile.Reader.file(hadoopPath()))) {
      Class<? extends Writable> type = reader.getValueClass().asSubclass(Writable.class);
      String kind = "sequence-file " + type.getSimpleName() + nameOf(reader.getCompressionCodec());
      LongWritable key = new LongWritable();
      Writable value = ReflectionUtils.newInstance(type, HADOOP);
      while (reader.next(key, value)) {
        BinaryComparable body = (BinaryComparable) value;
        print(kind, key.toString(), new String(body.getBytes(), 0, body.getLength(), UTF_8));
      }
    }
  }

  private void readAvro() throws IOException {
    var records = new GenericDatumReader<GenericRecord>();
    try (var events = new DataFileStream<>(Files.newInputStream(file), records)) {
      String codec = events.getMetaString("avro.codec");
      String kind = "avro " + events.getSchema().getFullName() + " " + codec;
      for (GenericRecord event : events) {
        Map<String, String> headers = new TreeMap<>();
        ((Map<?, ?>) event.get("headers")).forEach((k, v) -> headers.put(k + "", v + ""));
        print(kind, headers.toString(), UTF_8.decode((ByteBuffer) event.get("body")).toString());
      }
    }
  }

  private void readText() throws IOException {
    CompressionCodec codec = new CompressionCodecFactory(HADOOP).getCodec(hadoopPath());
    try (InputStream raw = Files.newInputStream(file);
        InputStream in = codec == null ? raw : codec.createInputStream(raw)) {
      String text = new String(in.readAllBytes(), UTF_8);
      if (!text.isEmpty()) {
        for (String line : text.replaceFirst("\n\\z", "").split("\n", -1)) {
          print("text" + nameOf(codec), "", line);
        }
      }
    }
  }

  private org.apache.hadoop.fs.Path hadoopPath() {
    return new org.apache.hadoop.fs.Path(file.toUri());
  }

  private static String nameOf(CompressionCodec codec) {
    return codec == null ? "" : " " + codec.getClass().getSimpleName();
  }

  private void print(String kind, String key, String body) {
    OUT.println(JSON.toJson(List.of(name, kind, key, body)));
  }
}
