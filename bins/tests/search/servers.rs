//! MongoDB servers that are absent, crash, or ask for passwords and TLS.

use mongodb::bson::doc;
use serde_json::json;

use crate::lab::{ECHO, Lab, X, column, distinct, eventually};
use muster_testing::server::{Mongod, administer, free_port};

#[test]
fn an_unreachable_server_is_named_without_its_password() {
    let address = format!("127.0.0.1:{}", free_port());
    let lab = Lab::with_store(format!("mongodb://ann:hunter2@{address}"));
    let (_, stderr) = lab.exits(1, "tpe-study status");
    assert!(
        stderr.contains(&format!("mongodb://ann@{address}: cannot reach")) && !stderr.contains("hunter2"),
        "{stderr}"
    );
    assert!(
        !lab.exits(2, &format!("tpe-study status --store 'mongodb://ann:hun/ter2@{address}'"))
            .1
            .contains("ter2")
    );
}

#[test]
fn own_mongod_is_found_through_the_config_and_tags_keep_groups_apart() {
    let (server, lab) = (Mongod::start(&[]), Lab::new());
    let multinode = json!({"server_addr": format!("127.0.0.1:{}", server.port), "name": "box"});
    let mut config =
        json!({"model": {"model_name": "net"}, "optimizer": {"params": {"multinode": multinode}}});
    let node = format!("unset MUSTER_STORE MUSTER_STUDY; tpe-suggest --config c.json {X} 1 | {ECHO}");
    for tag in ["net", "other//int8"] {
        lab.write("c.json", &config);
        let line = lab.one(&node);
        assert_eq!(
            (&line["store"], &line["study"], &line["node"]),
            (&json!(server.url()), &json!(tag), &json!("box"))
        );
        config["optimizer"]["params"]["multinode"]["tag"] = json!("other//int8");
    }
    assert_eq!(administer(&server.url(), "pot", doc! {"count": "muster.studies"}).get_i32("n").unwrap(), 2);
}

#[test]
fn own_mongod_killed_in_mid_study_loses_nothing() {
    let mut server = Mongod::start(&[]);
    let lab = Lab::with_store(server.url());
    let trial = "sh -c 'echo >> runs; [ {trial} -lt 6 ] || until [ -e go ]; do sleep 0.02; done; echo {x}'";
    let line = format!("tpe-suggest {X} 20 --follow --lease 2 | trial-run -- {trial} | trial-push");
    let nodes = ["a", "b"].map(|name| lab.start(name, &line));
    lab.await_lines("runs", 7);
    server.kill();
    lab.write("go", "");
    eventually("the results to be kept", || {
        ["a.err", "b.err"].iter().all(|log| lab.read(log).contains("The result is kept"))
    });
    server.restart();
    nodes.into_iter().for_each(|node| drop(node.ends(0)));
    assert_eq!((distinct(&lab.json("cat a.out b.out"), "/trial"), lab.read("runs").len()), (20, 20));
    assert_eq!(column(&lab.trials(), "/attempt"), json!(vec![1; 20]));
}

#[test]
fn own_mongod_gets_kept_results_at_the_next_start_and_a_bad_one_blocks_nothing() {
    let mut server = Mongod::start(&[]);
    let lab = Lab::with_store(server.url());
    lab.exits(0, &format!("tpe-suggest {X} 3 | trial-run -- echo 5 > result; tpe-suggest > ticket"));
    server.kill();
    for line in ["result", "ticket"] {
        lab.says(1, &format!("trial-push < {line}"), "The result is kept");
    }
    server.restart();
    assert!(lab.says(0, "tpe-suggest", "or delete this file").contains("\"trial\":3"));
    assert_eq!(lab.one("tpe-study best")["metrics"]["loss"], 5);
}

#[test]
fn own_mongod_with_a_deleted_and_a_damaged_document_goes_on() {
    let server = Mongod::start(&[]);
    let lab = Lab::with_store(server.url());
    lab.json(&format!("for _ in 1 2 3; do tpe-suggest {X} 5 --lease 1 | {ECHO}; done"));
    administer(
        &server.url(),
        "pot",
        doc! {"delete": "muster.log", "deletes": [{"q": {"position": 1}, "limit": 1}]},
    );
    administer(
        &server.url(),
        "pot",
        doc! {"update": "muster.log", "updates": [{"q": {"position": 4}, "u": {"$set": {"record": 7}}}]},
    );
    lab.says(0, &format!("tpe-suggest --follow | {ECHO}"), "is damaged and was skipped, as were 1 more");
    assert_eq!(lab.status()["complete"], 5);

    let changed =
        doc! {"$replaceOne": {"input": "$record", "find": "\"loss\":", "replacement": "\"loss\":-"}};
    let update = doc! {"q": {"position": 6}, "u": [{"$set": {"record": changed}}]};
    administer(&server.url(), "pot", doc! {"update": "muster.log", "updates": [update]});
    assert_eq!(lab.one(&format!("tpe-suggest --follow | {ECHO}"))["trial"], 3);
    assert!(lab.one("tpe-study best")["metrics"]["loss"].as_f64().unwrap() >= 0.0);
}

#[test]
fn own_mongod_with_a_password_and_tls_works_and_the_password_stays_out() {
    let keys = Lab::new();
    keys.exits(0, include_str!("shell/certificates.sh"));
    let [authority, identity] = ["ca.pem", "server.pem"].map(|name| keys.path(name).display().to_string());
    let server = Mongod::start(&[
        "--auth",
        "--tlsMode",
        "requireTLS",
        "--tlsCertificateKeyFile",
        &identity,
        "--tlsCAFile",
        &authority,
        "--tlsAllowConnectionsWithoutCertificates",
    ]);
    let url =
        |login: &str| format!("mongodb://{login}127.0.0.1:{}/?tls=true&tlsCAFile={authority}", server.port);
    administer(
        &url(""),
        "admin",
        doc! {"createUser": "ann", "pwd": "hunter@2", "roles": ["readWriteAnyDatabase"]},
    );

    let lab = Lab::with_store(url("ann:hunter%402@"));
    let trial = "sh -c 'env >&2; echo $MUSTER_STORE >&2; [ {trial} = 1 ] && echo 1'";
    let everything = format!(
        "tpe-suggest {X} 2 --follow | trial-run -- {trial} | trial-push; tpe-study trials; tpe-study report; grep -r '' .muster-work"
    );
    let (stdout, stderr) = lab.exits(0, &everything);
    let stored = administer(&lab.store, "pot", doc! {"find": "muster.log"}).to_string();
    assert!(
        stdout.contains("MUSTER_STORE=mongodb://ann@")
            && stored.contains("finished")
            && lab.status()["complete"] == 1
    );
    assert!(![stdout, stderr, stored].concat().contains("hunter"));

    let with = |options: &str| format!("tpe-study status --store '{}&{options}'", lab.store);
    let key = keys.path("locked.pem").display().to_string();
    keys.exits(0, "{ openssl x509 -in server.pem; openssl pkcs8 -topk8 -in server.key -passout pass:walnut; } >locked.pem");
    for options in [
        "compressors=zstd,zlib&w=1&timeoutMS=20000".to_owned(),
        "compressors=snappy&tlsAllowInvalidHostnames=false".to_owned(),
        format!("tlsCertificateKeyFile={key}&tlsCertificateKeyFilePassword=walnut"),
    ] {
        assert_eq!(lab.one(&with(&options))["complete"], 1, "{options}");
    }
    for (option, words) in [
        ("tlsAllowInvalidHostnames=true", "a name that the server's certificate has"),
        ("authMechanism=MONGODB-AWS", "authMechanism is not supported"),
        ("retryWrite=true", "retrywrite is an invalid option"),
    ] {
        lab.says(2, &with(option), words);
    }
    let (examined, _) = lab.exits(0, "muster doctor --only store");
    assert!(examined.matches("\"ok\"").count() == 3 && !examined.contains("hunter"), "{examined}");

    for login in ["ann:wrong@", "ann@", ""] {
        lab.says(1, &format!("tpe-study status --store '{}'", url(login)), "MUSTER_STORE");
    }
    lab.says(1, &format!("tpe-study status --store '{}/?tls=true'", server.url()), "UnknownIssuer");
}
