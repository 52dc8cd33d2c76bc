//! Reads the Python literals that POT writes into its CSV cells.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::Value;

/// The tokens that Python and JSON spell differently, and JSON's strings, to pass over them.
static TOKENS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let strings = r#""(?:[^"\\]|\\.)*"|'(?<quoted>(?:[^'\\]|\\.)*)'"#;
    Regex::new(&format!(
        r"{strings}|np\.\w+\((?<scalar>[^()]*)\)|,\s*\)|[()]|-?\b(?:True|False|None|nan|inf)\b"
    ))
    .ok()
});

fn as_json(text: &str) -> Option<String> {
    let respell = |found: &Captures<'_>| match (found.name("quoted"), found.name("scalar"), &found[0]) {
        (Some(quoted), ..) => format!("\"{}\"", quoted.as_str().replace("\\'", "'").replace('"', "\\\"")),
        (_, Some(scalar), _) => as_json(scalar.as_str()).unwrap_or_default(),
        (.., string) if string.starts_with('"') => string.to_owned(),
        (.., "(") => "[".to_owned(),
        (.., closing) if closing.ends_with(')') => "]".to_owned(),
        (.., flag @ ("True" | "False")) => flag.to_lowercase(),
        _ => "null".to_owned(),
    };
    Some(TOKENS.as_ref()?.replace_all(text, respell).into_owned())
}

/// A dict, list, tuple, string, number, boolean or `None`, or the same in JSON.
pub(super) fn literal(text: &str) -> Option<Value> {
    serde_json::from_str(&as_json(text)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn reads_what_repr_prints() {
        let printed = r#"{'a (1)': {'quantize': 1, 'q': (1e-05,), 'on': True}, "it's": None, 'x"': np.float32(0.5), 'n': nan}"#;
        let expected =
            json!({"a (1)": {"quantize": 1, "q": [1e-5], "on": true}, "it's": null, "x\"": 0.5, "n": null});
        assert_eq!(literal(printed), Some(expected));
    }
}
