//! The columns that training reads beside the features.

use std::io::Write;

use muster_collective::Solo;
use tempfile::NamedTempFile;

use super::*;

const DAY: f64 = 86_400.0;

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn columns(sides: &[(&str, Role)]) -> Columns {
    let sides = sides.iter().map(|&(name, role)| Side { name: name.to_owned(), role }).collect();
    Columns { target: Some("y".into()), sides, ..Columns::default() }
}

#[test]
fn a_later_table_may_lack_weights_and_keeps_the_order_of_an_ignored_time() {
    let mut columns = columns(&[("w", Role::Weight), ("day", Role::Time), ("shop", Role::Group)]);
    columns.ignore.push("day".into());
    let train = file("w,day,shop,y\n2,13/01/1970,7,1\n3,,8,1\n4,02/01/1970,7,\n");
    let (schema, dataset) = Dataset::for_training(train.path(), &columns, 256, &Solo).unwrap();
    assert_eq!(schema.features, [Feature { name: "shop".into(), ..Feature::default() }]);
    assert_eq!(dataset.side(0).0, [2.0, 3.0]);
    assert!(matches!(dataset.side(1).0[..], [first, gap] if first == 12.0 * DAY && gap.is_nan()));
    assert_eq!(dataset.side(2), (vec![0.0, 1.0], &[("7".to_owned(), 2), ("8".to_owned(), 1)][..]));

    let valid = file("{\"shop\":8,\"day\":\"03/01/1970\",\"y\":5}\n");
    let dataset = Dataset::with_schema(valid.path(), &schema, &columns, &Solo).unwrap();
    assert_eq!((dataset.side(0).0, dataset.side(1).0), (vec![1.0], vec![2.0 * DAY]));
    assert_eq!(dataset.side(2).1[0].0, "8");
    assert!(Dataset::for_training(valid.path(), &columns, 256, &Solo).is_err());
}

#[test]
fn a_time_is_numbers_or_dates_and_never_words() {
    let read = |text: &str| {
        let loaded = Dataset::for_training(file(text).path(), &columns(&[("t", Role::Time)]), 256, &Solo);
        loaded.map(|(_, dataset)| dataset.side(0).0).map_err(|error| error.to_string())
    };
    assert_eq!(read("t,y\n5,1\n-2.5,1\n"), Ok(vec![5.0, -2.5]));
    assert_eq!(read("t,y\n1970-01-02T00:00:01Z,1\n"), Ok(vec![DAY + 1.0]));
    assert!(read("t,y\nMonday,1\n").unwrap_err().contains("line 2: column \"t\" holds numbers"));
}
