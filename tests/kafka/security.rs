use flumewasm_harness::kafka::{Kafka, PASSWORD, USER, store};

use crate::*;

/// Copies a topic to another with these keys on both the source and the sink.
#[track_caller]
fn copies(topic: &str, address: &str, keys: &str) {
    let kafka = broker_with(topic, 1, 0..3);
    let copy = format!("{topic}-copy");
    kafka.create_topic(&copy, 1);
    let (source, sink) = (from_kafka(address, topic), to_kafka(address, &copy));
    let config = format!("{FILE_CHANNEL}{source}topics = ['{topic}']\n{keys}\n{sink}{keys}");
    once(&configured(config)).succeeds();
    assert_eq!(kafka.values(&copy), ["0", "1", "2"]);
}

/// What `check --connect` says as it fails with these keys on a source.
#[track_caller]
fn refusal(address: &str, keys: &str) -> Finished {
    let scratch = configured(topic_to_files(address, "unread") + keys);
    let checked = scratch.run(&["check", "agent.toml", "--connect"]);
    assert_ne!(checked.code, Some(0));
    checked.says(address)
}

/// The `tls` key, with test stores by name.
fn tls(stores: &[(&str, &str)], passwords: &str) -> String {
    let path = |(key, name): &(&str, &str)| format!("tls.{key} = '{}'\n", store(name).display());
    stores.iter().map(path).collect::<String>() + passwords
}

fn sasl(mechanism: &str, password: &str) -> String {
    format!(
        "sasl = {{ mechanism = '{mechanism}', username = '{USER}', password = '{password}' }}\n"
    )
}

const STORE_PASSWORDS: &str =
    "tls.keystore-password = 'store-secret'\ntls.truststore-password = 'store-secret'\n";

#[test]
fn tls_works_with_each_kind_of_store() {
    let address = &Kafka::shared().tls_address;
    let pem = [
        ("keystore", "host.pem"),
        ("key", "host-key.pem"),
        ("truststore", "ca.pem"),
    ];
    copies("tls-pem", address, &tls(&pem, ""));
    for keystore in ["host.p12", "host-java8.p12"] {
        let stores = [("keystore", keystore), ("truststore", "trust.p12")];
        copies(keystore, address, &tls(&stores, STORE_PASSWORDS));
    }
    let jks = tls(
        &[("keystore", "host.jks"), ("truststore", "trust.jks")],
        STORE_PASSWORDS,
    );
    copies(
        "tls-jks",
        address,
        &(jks + "tls.key-password = 'key-secret'"),
    );
}

#[test]
fn each_password_mechanism_logs_in() {
    let kafka = Kafka::shared();
    for mechanism in ["plain", "scram-sha-256", "scram-sha-512"] {
        let topic = format!("sasl-{mechanism}");
        copies(&topic, &kafka.sasl_address, &sasl(mechanism, PASSWORD));
    }
    let both = sasl("scram-sha-512", PASSWORD) + &tls(&[("truststore", "ca.pem")], "");
    copies("sasl-tls", &kafka.sasl_tls_address, &both);
}

#[test]
fn a_wrong_password_is_told_of_and_never_shown() {
    let said = refusal(&Kafka::shared().sasl_address, &sasl("plain", "hunter2"));
    let said = said.says("Authentication failed");
    assert!(!(said.stdout + &said.stderr).contains("hunter2"));
}

#[test]
fn a_broker_that_no_trusted_authority_vouches_for_is_refused() {
    let keys = sasl("plain", PASSWORD) + &tls(&[("truststore", "stranger.pem")], "");
    refusal(&Kafka::shared().sasl_tls_address, &keys).says("certificate verify failed");
}

/// Reads a new topic with a Flume file whose consumer has these Java properties.
#[track_caller]
fn flume_reads(topic: &str, address: &str, properties: &str, scratch: &Scratch, flags: &[&str]) {
    broker_with(topic, 1, 0..3);
    let mut config = format!(
        "a.sources = r\na.channels = c\na.sinks = k\na.channels.c.type = memory\n\
         a.sinks.k.type = file_roll\na.sinks.k.channel = c\na.sinks.k.sink.directory = out\n\
         a.sources.r.type = org.apache.flume.source.kafka.KafkaSource\n\
         a.sources.r.channels = c\na.sources.r.kafka.topics = {topic}\n\
         a.sources.r.kafka.bootstrap.servers = {address}\n"
    );
    for line in format!("group.id = {topic}\nauto.offset.reset = earliest\n{properties}").lines() {
        config += &format!("a.sources.r.kafka.consumer.{line}\n");
    }
    scratch.write("flume.conf", config);
    let agent = ["agent", "-n", "a", "-f", "flume.conf", "--once"];
    scratch.run(&[&agent, flags].concat()).succeeds();
    assert_eq!(landed(scratch), [0, 1, 2]);
}

#[test]
fn a_flume_file_logs_in_with_inline_jaas_and_a_jks_truststore() {
    let properties = format!(
        "security.protocol = SASL_SSL\nsasl.mechanism = SCRAM-SHA-256\n\
         ssl.truststore.location = {}\nssl.truststore.password = store-secret\n\
         sasl.jaas.config = org.apache.kafka.common.security.scram.ScramLoginModule required \
         username=\"{USER}\" password=\"{PASSWORD}\";",
        store("trust.jks").display()
    );
    let address = &Kafka::shared().sasl_tls_address;
    flume_reads("jaas-inline", address, &properties, &Scratch::new(), &[]);
}

#[test]
fn a_flume_file_logs_in_with_a_jaas_file() {
    let scratch = Scratch::new();
    let jaas = format!(
        "KafkaClient {{\n  org.apache.kafka.common.security.plain.PlainLoginModule required\n  \
         username=\"{USER}\"\n  password=\"{PASSWORD}\";\n}};\n"
    );
    scratch.write("jaas.conf", jaas);
    let properties = "security.protocol = SASL_PLAINTEXT\nsasl.mechanism = PLAIN";
    let flag = "-Djava.security.auth.login.config=jaas.conf";
    let address = &Kafka::shared().sasl_address;
    flume_reads("jaas-file", address, properties, &scratch, &[flag]);
}

#[test]
fn a_flume_file_shows_its_client_certificate() {
    let properties = format!(
        "security.protocol = SSL\n\
         ssl.truststore.location = {}\nssl.truststore.password = store-secret\n\
         ssl.keystore.location = {}\nssl.keystore.password = store-secret\n\
         ssl.keystore.type = JKS\nssl.key.password = key-secret",
        store("trust.p12").display(),
        store("host.jks").display()
    );
    let address = &Kafka::shared().tls_address;
    flume_reads("java-stores", address, &properties, &Scratch::new(), &[]);
}
