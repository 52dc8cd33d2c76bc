//! Tables and flags that are refused, by the series and the time at fault.

use crate::scratch::{FIT, FORECAST, Scratch};

#[test]
fn a_fault_in_a_table_is_named_by_both_tools() {
    let scratch = Scratch::with_model();
    let series = "the series store=\"north\", item=\"item1\"";
    for (change, words) in [
        ("3p", format!("{series} has two rows for 2024-01-01")),
        (
            "11s/02/02T12:00/2",
            format!("{series} has a row for 2024-01-02T12:00:00, but the others are 1 day apart"),
        ),
        ("3s/2024/2042/", format!("{series} has a row for 2042-01-01, which is")),
        ("3s/^[^,]*//", format!("a row of {series} has nothing in column \"date\"")),
        ("3s/north//", "has nothing in column \"store\"".to_owned()),
        ("3s/north/North/", format!("item=\"item1\" and {series} differ only in letter case")),
        ("3s/item1/item\u{200b}1/", format!("{series} and the series")),
        ("3s/[0-9]*$/many/", "line 3: column \"sold\" holds numbers".to_owned()),
        ("2,$d", "no row has a value for \"sold\"".to_owned()),
        ("1s/item/article/", "there is no column \"item\"".to_owned()),
    ] {
        for tool in [&format!("{FIT} --model other"), FORECAST] {
            scratch.refuses(
                &format!("sed '{change}' sales.csv >bad.csv; {}", tool.replace("sales.csv", "bad.csv")),
                &words,
            );
        }
    }
    let forecast =
        |change: &str| format!("sed '{change}' sales.csv | {}", FORECAST.replace("sales.csv", "-"));
    scratch.refuses(&forecast("3s/brand1/brand2/"), &format!("column \"brand\" changes within {series}"));
    scratch.refuses(&forecast("/north,item1/s/[0-9]*$//"), &format!("{series} has no value for \"sold\""));
    scratch.refuses(&format!("{FORECAST} --sum-by promo"), "column \"promo\" changes within");
}

#[test]
fn keys_that_differ_by_letter_case_are_two_series_if_they_share_a_time() {
    let rows = "mW,1,5\nmW,2,5\nMW,2,900\nMW,3,900\nab,1,1\nAB,3,2\n";
    assert_eq!(Scratch::empty().forecasts(rows, "--horizon 1").len(), 4);
}

#[test]
fn what_is_known_ahead_must_be_there() {
    let scratch = Scratch::with_model();
    let forecast = |change: &str| format!("sed '{change}' plan.csv | {}", FORECAST.replace("plan.csv", "-"));
    for change in ["11d", "11s/.$//"] {
        scratch.refuses(
            &forecast(change),
            "the series store=\"north\", item=\"item1\" has no \"promo\" for 2024-05-01",
        );
    }
    scratch.refuses(&forecast("1s/promo/other/"), "item=\"item0\" has no \"promo\" for 2024-04-30");
    scratch.refuses("pgbm-forecast --model model --history sales.csv", "give --future a table");
    assert_eq!(scratch.json(&format!("{} --horizon 1", forecast("11d"))).len(), 8);
    scratch.refuses(&format!("{FORECAST} --horizon 29"), "trained for 28 steps");
}

#[test]
fn models_and_flags_of_the_other_kind_are_refused() {
    let scratch = Scratch::with_model();
    scratch.refuses("pgbm-predict --model model --input sales.csv", "forecast with pgbm-forecast");
    scratch.refuses(
        "pgbm-forecast --model $TESTDATA/credit-v2.model --history sales.csv",
        "forecast with pgbm-predict",
    );
    scratch.refuses(&format!("{FORECAST} --output plan.csv"), "would replace the input");
    scratch.refuses(&format!("{FIT} --model other --known item"), "named for two purposes");
    scratch.refuses(
        &format!("{} --model other", FIT.replace("store,item", "store")),
        "name in --series the column",
    );
    scratch.refuses(&format!("{} --model other", FIT.replace("28", "99999")), "--horizon is 99999");
    assert!(
        scratch.exits(2, &format!("{FIT} --model other --loss poisson")).1.contains("cannot be used with")
    );
    scratch.refuses(&format!("truncate --size 999 model; {FORECAST}"), "damaged");
}
