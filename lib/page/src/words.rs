//! How text and numbers are shown.

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn clipped(label: &str, letters: usize) -> String {
    if label.chars().count() <= letters {
        label.to_owned()
    } else {
        label.chars().take(letters - 1).chain(['…']).collect()
    }
}

pub fn rounded(number: f64, digits: usize) -> String {
    let near: f64 = format!("{number:.*e}", digits - 1).parse().unwrap_or(number);
    if near == 0.0 || (1e-4..1e9).contains(&near.abs()) {
        (near + 0.0).to_string()
    } else {
        format!("{near:e}")
    }
}

/// A number in five significant digits, or in full if it is a whole one of ordinary size.
pub fn short(number: f64) -> String {
    rounded(number, if number.fract() == 0.0 && number.abs() < 1e9 { 9 } else { 5 })
}
