//! One Flume file and one input, run by Flume and by us, give the same directories and records.

use flumewasm_harness::Scratch;
use flumewasm_harness::flume::{Flume, read_back};

use crate::flows::{ByFlow, Flows, assert_alike, by_flow, without_clock};

const LINES: usize = 240;

/// A source, a channel and a sink of their own. Properties are given without their prefixes.
struct Flow {
    name: &'static str,
    /// Under the sink's own directory.
    path: &'static str,
    source: &'static str,
    sink: &'static str,
    /// How many records come out, and what the readers call their files.
    records: usize,
    kind: &'static str,
}

/// Takes the `timestamp` header from the line.
macro_rules! timed {
    ($rest:literal) => {
        concat!(
            r"interceptors = t
              interceptors.t.type = regex_extractor
              interceptors.t.regex = ms=(\\d+) (\\w+)
              interceptors.t.serializers = a b
              interceptors.t.serializers.a.name = timestamp
              interceptors.t.serializers.b.name = level
            ",
            $rest
        )
    };
}

const FLOWS: &[Flow] = &[
    Flow {
        name: "escapes",
        path: "%Y%m%d/%H/%a-%b-%j-%e-%l%p%z",
        source: timed!(""),
        sink: "hdfs.fileType = DataStream
               hdfs.timeZone = Asia/Kolkata
               hdfs.filePrefix = log-%y
               hdfs.fileSuffix = .log",
        records: LINES,
        kind: "text",
    },
    Flow {
        name: "rounding",
        path: "%d/%H%M%S",
        source: r"interceptors = i
                  interceptors.i.type = org.apache.flume.interceptor.RegexExtractorInterceptor$Builder
                  interceptors.i.regex = ^(\\S+ \\S+)
                  interceptors.i.serializers = s
                  interceptors.i.serializers.s.type = org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer
                  interceptors.i.serializers.s.name = timestamp
                  interceptors.i.serializers.s.pattern = yyyy-MM-dd HH:mm:ss",
        sink: "hdfs.fileType = CompressedStream
               hdfs.codeC = gzip
               hdfs.round = true
               hdfs.roundValue = 25
               hdfs.roundUnit = minute",
        records: LINES,
        kind: "text GzipCodec",
    },
    Flow {
        name: "static",
        path: "%{kind}/%{basename}/x%{missing}",
        source: "basenameHeader = true
                 interceptors = a b
                 interceptors.a.type = static
                 interceptors.a.key = kind
                 interceptors.a.value = web/access
                 interceptors.b.type = STATIC
                 interceptors.b.key = basename
                 interceptors.b.value = preserved by default",
        sink: "hdfs.fileType = CompressedStream
               hdfs.codeC = BZip2Codec",
        records: LINES,
        kind: "text BZip2Codec",
    },
    Flow {
        name: "include",
        path: "",
        source: r"interceptors = i
                  interceptors.i.type = regex_filter
                  interceptors.i.regex = (?<=\\d )ERROR(?! x)",
        sink: "hdfs.fileType = CompressedStream
               hdfs.codeC = deflate",
        records: LINES / 3,
        kind: "text DeflateCodec",
    },
    Flow {
        name: "exclude",
        path: "",
        source: "interceptors = i
                 interceptors.i.type = regex_filter
                 interceptors.i.regex = ERROR
                 interceptors.i.excludeEvents = true",
        sink: "hdfs.fileType = CompressedStream
               hdfs.codeC = snappy",
        records: LINES / 3 * 2,
        kind: "text SnappyCodec",
    },
    Flow {
        name: "replace",
        path: "",
        source: r"interceptors = i
                  interceptors.i.type = search_replace
                  interceptors.i.searchPattern = (\\w+)=(?<value>\\w+)
                  interceptors.i.replaceString = ${value}\\$$1x",
        sink: "hdfs.fileType = CompressedStream
               hdfs.codeC = lz4",
        records: LINES,
        kind: "text Lz4Codec",
    },
    Flow {
        name: "remove",
        path: "",
        source: timed!(
            "fileHeader = true
             basenameHeader = true
             interceptors = t r
             interceptors.r.type = remove_header
             interceptors.r.withName = file
             interceptors.r.matching = time.*"
        ),
        sink: "hdfs.fileType = DataStream
               serializer = avro_event
               serializer.compressionCodec = snappy",
        records: LINES,
        kind: "avro Event snappy",
    },
    Flow {
        name: "headers",
        path: "",
        source: "basenameHeader = true
                 basenameHeaderKey = from",
        sink: "hdfs.fileType = DataStream
               serializer = HEADER_AND_TEXT",
        records: LINES,
        kind: "text",
    },
    Flow {
        name: "generated",
        path: "%{host}",
        source: "interceptors = t h u
                 interceptors.t.type = timestamp
                 interceptors.t.headerName = now
                 interceptors.h.type = host
                 interceptors.u.type = org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder
                 interceptors.u.prefix = id-",
        sink: "hdfs.fileType = DataStream
               hdfs.fileSuffix = .avro
               serializer = avro_event
               serializer.compressionCodec = deflate",
        records: LINES,
        kind: "avro Event deflate",
    },
    Flow {
        name: "defaults",
        path: "",
        source: timed!(""),
        sink: "hdfs.rollCount = 100",
        records: LINES,
        kind: "sequence-file BytesWritable",
    },
    Flow {
        name: "sequence",
        path: "%{level}",
        source: timed!(""),
        sink: "hdfs.writeFormat = Text
               hdfs.codeC = snappy",
        records: LINES,
        kind: "sequence-file Text SnappyCodec",
    },
    Flow {
        name: "gb18030",
        path: "",
        source: "inputCharset = GB18030",
        sink: "hdfs.fileType = DataStream",
        records: LINES,
        kind: "text",
    },
    Flow {
        name: "taildir",
        path: "%{team}",
        source: "type = TAILDIR
                 filegroups = g
                 filegroups.g = {root}/in/taildir/app[.]l.g
                 headers.g.team = ops
                 byteOffsetHeader = true",
        sink: "hdfs.fileType = DataStream
               serializer = avro_event",
        records: LINES,
        kind: "avro Event null",
    },
    Flow {
        name: "multiplex",
        path: "%{level}",
        source: timed!(
            "selector.type = multiplexing
             selector.header = level
             selector.mapping.WARN = multiplex
             selector.mapping.ERROR = multiplex"
        ),
        sink: "hdfs.fileType = DataStream",
        records: LINES / 3 * 2,
        kind: "text",
    },
    Flow {
        name: "file_roll",
        path: "",
        source: "",
        sink: "type = file_roll
               sink.directory = {root}/out/file_roll
               sink.rollInterval = 0
               sink.pathManager.prefix = app-
               sink.pathManager.extension = txt",
        records: LINES,
        kind: "text",
    },
];

/// Four hours of a log, across midnight in India. Every fifth line ends in CRLF.
fn input(flow: &Flow) -> Vec<u8> {
    let chinese: &[u8] = match flow.name {
        "gb18030" => b"\xd6\xd0\xce\xc4",
        _ => "中文".as_bytes(),
    };
    let line = |number: usize| {
        let time = jiff::Timestamp::from_second(1_704_212_100 + 61 * number as i64).unwrap();
        let (text, ms) = (time.strftime("%F %T"), time.as_millisecond());
        let level = ["INFO", "WARN", "ERROR"][number % 3];
        let ending: &[u8] = if number.is_multiple_of(5) {
            b"\r\n"
        } else {
            b"\n"
        };
        let start = format!("{text} ms={ms} {level} n={number}\t");
        [start.as_bytes(), chinese, ending].concat()
    };
    (0..LINES).flat_map(line).collect()
}

fn prepared() -> (Scratch, Flows) {
    let (scratch, mut flows) = (Scratch::new(), Flows::default());
    for flow in FLOWS {
        let Flow {
            name, path, sink, ..
        } = flow;
        let sink = match *path {
            "" => sink.to_string(),
            _ => format!("{sink}\nhdfs.path = file://{{root}}/out/{name}/{path}"),
        };
        flows.add(name, flow.source, "", &sink);
        scratch.write(format!("in/{name}/app.log"), input(flow));
    }
    flows.write(&scratch);
    (scratch, flows)
}

/// Hides the headers that must differ between two runs, once their form has been checked.
fn comparable(mut flows: ByFlow) -> ByFlow {
    for record in flows.get_mut("generated").unwrap() {
        let id = &record.key.split_once("id=id-").expect("a prefixed id").1[..36];
        let lengths: Vec<usize> = id.split('-').map(str::len).collect();
        assert_eq!((&*lengths, &id[14..15]), (&[8, 4, 4, 4, 12][..], "4"));
        record.key = without_clock(&record.key.replace(id, "<uuid>"));
    }
    flows
}

#[test]
fn every_interceptor_and_file_type_gives_flumes_directories_and_records() {
    let (scratch, flows) = prepared();
    let mut flume = Flume::default().start(&scratch, "agent.conf", "a");
    let total = FLOWS.iter().map(|flow| flow.records).sum();
    let flumes = comparable(flows.landed(&scratch, &mut flume, total));
    drop(flume);
    for flow in FLOWS {
        let records = &flumes[flow.name];
        let found = (records.len(), &*records[0].kind);
        assert_eq!(found, (flow.records, flow.kind), "{}", flow.name);
    }

    let (scratch, _) = prepared();
    scratch.run(&["run", "agent.conf", "--once"]).succeeds();
    assert_alike(&flumes, &comparable(by_flow(read_back(&scratch, "out"))));
}
