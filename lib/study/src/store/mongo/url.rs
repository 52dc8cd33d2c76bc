//! The options of a connection string that other drivers take, and Rust's does not.

use std::time::Duration;

/// A connection string that the driver can read.
#[derive(Debug, PartialEq)]
pub(super) struct Adapted {
    pub url: String,
    /// The limit on a request.
    pub timeout: Option<Duration>,
}

/// Fails with the fault and its cure. `start` is where the options start, at their question mark.
pub(super) fn adapt(url: &str, start: Option<usize>) -> Result<Adapted, &'static str> {
    let Some(start) = start else { return Ok(Adapted { url: url.to_owned(), timeout: None }) };
    let (mut kept, mut timeout) = (Vec::new(), None);
    for option in url[start + 1..].split('&').filter(|option| !option.is_empty()) {
        let lowered = option.to_lowercase();
        match lowered.split_once('=').unwrap_or_default() {
            ("timeoutms", count) => {
                let count = count.parse().map_err(|_| "timeoutMS is no whole number; give milliseconds")?;
                timeout = Some(if count == 0 { Duration::MAX } else { Duration::from_millis(count) });
            }
            // The list is an offer, and every server also talks with no compression.
            ("compressors", offered) => {
                let known = Vec::from_iter(offered.split(',').filter(|name| *name != "zstd"));
                kept.extend((!known.is_empty()).then(|| format!("compressors={}", known.join(","))));
            }
            ("tlsallowinvalidhostnames", "false") => {}
            ("tlsallowinvalidhostnames", _) => {
                return Err(
                    "tlsAllowInvalidHostnames is not supported; use a name that the server's certificate has",
                );
            }
            ("authmechanism", "mongodb-aws" | "gssapi") => {
                return Err(
                    "this authMechanism is not supported; log in with a password or an X.509 certificate",
                );
            }
            _ => kept.push(option.to_owned()),
        }
    }
    let mark = if kept.is_empty() { "" } else { "?" };
    Ok(Adapted { url: format!("{}{mark}{}", &url[..start], kept.join("&")), timeout })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_passed_on_narrowed_or_taken() {
        let url =
            "mongodb://h/?appName=A&compressors=zstd,zlib&TIMEOUTMS=1500&tlsAllowInvalidHostnames=false";
        let wanted = Adapted {
            url: "mongodb://h/?appName=A&compressors=zlib".to_owned(),
            timeout: Some(Duration::from_millis(1500)),
        };
        assert_eq!(adapt(url, url.find('?')), Ok(wanted));
        assert_eq!(adapt("mongodb://h/?compressors=zstd", Some(12)).unwrap().url, "mongodb://h/");
    }
}
