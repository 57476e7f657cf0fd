<configuration>
  <!-- flumewasm writes no .crc file beside a local one, so Flume need not either. -->
  <property>
    <name>fs.file.impl</name>
    <value>org.apache.hadoop.fs.RawLocalFileSystem</value>
  </property>
  <property>
    <name>io.file.buffer.size</name>
    <value>131072</value>
  </property>
  <property>
    <name>io.compression.codecs</name>
    <value>QuickGzipCodec</value>
  </property>
</configuration>
