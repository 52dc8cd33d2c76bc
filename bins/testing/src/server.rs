//! A real standalone `mongod` on loopback.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use mongodb::bson::Document;

use crate::shell::eventually;

pub struct Mongod {
    folder: tempfile::TempDir,
    options: Vec<String>,
    pub port: u16,
    process: Option<Child>,
}

/// A port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

impl Mongod {
    pub fn start(options: &[&str]) -> Self {
        let options = options.iter().map(ToString::to_string).collect();
        let mut server =
            Self { folder: tempfile::tempdir().unwrap(), options, port: free_port(), process: None };
        server.restart();
        server
    }

    pub fn url(&self) -> String {
        format!("mongodb://127.0.0.1:{}", self.port)
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Starts it on the same port and data.
    pub fn restart(&mut self) {
        let log = self.folder.path().join("log");
        let _ = std::fs::remove_file(&log);
        let mut command = Command::new("mongod");
        command.args([
            "--bind_ip=127.0.0.1",
            "--nounixsocket",
            "--wiredTigerCacheSizeGB=0.25",
            &format!("--port={}", self.port),
        ]);
        command
            .arg("--dbpath")
            .arg(self.folder.path())
            .arg("--logpath")
            .arg(&log)
            .args(&self.options)
            .process_group(0);
        let process = command
            .stdout(Stdio::null())
            .spawn()
            .expect("mongod must be on the PATH; scripts/test installs it");
        let process = self.process.insert(process);
        eventually("mongod", || {
            let log = std::fs::read_to_string(&log).unwrap_or_default();
            assert!(process.try_wait().unwrap().is_none(), "mongod did not start:\n{log}");
            log.contains("Waiting for connections")
        });
    }
}

impl Drop for Mongod {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command with the driver, as an administrator would.
pub fn administer(url: &str, database: &str, command: Document) -> Document {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime
        .block_on(async {
            mongodb::Client::with_uri_str(url).await?.database(database).run_command(command).await
        })
        .unwrap()
}
