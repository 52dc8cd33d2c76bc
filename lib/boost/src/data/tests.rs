//! The columns that training reads beside the features.

use std::io::Write;

use muster_collective::Solo;
use tempfile::NamedTempFile;

use super::*;
use crate::{Level, Objective, Plan};

const DAY: f64 = 86_400.0;

fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

fn load(text: &str, columns: &Columns) -> Result<Dataset, String> {
    let columns = Columns { target: Some("y".into()), ..columns.clone() };
    let levels = vec![Level { columns: columns.loss_groups.clone(), weight: 1.0 }];
    let plan = Plan { loss: Objective::Hierarchical(levels), ..Plan::default() };
    plan.load(file(text).path(), columns, &Solo).map_err(|error| error.to_string())
}

#[test]
fn a_later_table_may_lack_weights_and_keeps_the_order_of_an_ignored_time() {
    let columns = Columns {
        weight: Some("w".into()),
        time: Some("day".into()),
        loss_groups: vec!["shop".into()],
        ignore: vec!["day".into()],
        ..Columns::default()
    };
    let text = "w,day,shop,y\n2,13/01/1970,7,1\n3,04/01/1970,8,1\n4,,7,\n";
    let training = load(text, &columns).unwrap();
    assert_eq!(training.schema.features, [Feature { name: "shop".into(), ..Feature::default() }]);
    assert_eq!(training.rows.given_weights, Some(vec![2.0, 3.0]));
    assert_eq!(training.rows.times, Some(vec![12.0 * DAY, 3.0 * DAY]));
    let &[seven, eight] = training.rows.group_keys("shop") else { panic!("two rows have a target") };
    assert_ne!(seven, eight);
    let gap = load(&text.replace("04/01/1970", ""), &columns).err().unwrap();
    assert!(gap.contains("row 2 has nothing in column \"day\""), "{gap}");

    let later = "{\"shop\":8,\"day\":\"03/01/1970\",\"y\":5}\n";
    let rows = training.load_validation(file(later).path(), &Solo).unwrap().rows;
    assert_eq!((rows.weight(0), rows.group_keys("shop")), (1.0, &[eight][..]));
    assert_eq!(rows.times, Some(vec![2.0 * DAY]));
    assert!(load(later, &columns).is_err());
}

#[test]
fn a_time_is_numbers_or_dates_and_never_words() {
    let columns = Columns { time: Some("t".into()), ..Columns::default() };
    let read = |text: &str| load(text, &columns).map(|dataset| dataset.rows.times.unwrap());
    assert_eq!(read("t,y\n5,1\n-2.5,1\n"), Ok(vec![5.0, -2.5]));
    assert_eq!(read("t,y\n1970-01-02T00:00:01Z,1\n"), Ok(vec![DAY + 1.0]));
    assert!(read("t,y\nMonday,1\n").unwrap_err().contains("line 2: column \"t\" holds numbers"));
}
