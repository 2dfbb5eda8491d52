use crate::common::{Home, Run};

fn with_config(text: impl AsRef<[u8]>) -> Run {
    let home = Home::new();
    home.state.write("ocm/config.json5", text);
    home.run(&["schedule"])
}

#[test]
fn a_misspelt_key_is_named_with_its_file_and_line() {
    with_config("{\n  treshold: 3 }").exits(1).says("config.json5").says("`treshold`").says("line 2");
    with_config("{agents: {main: {teirs: []}}}").exits(1).says("`teirs`");
    with_config("{schedule: {helth: true}}").exits(1).says("`helth`");
    with_config("{tiers: [{over: '2MB', kep: 5}]}").exits(1).says("`kep`");
}

#[test]
fn values_that_would_do_harm_are_refused() {
    with_config("{tiers: [{over: 2, keep: 50}]}").exits(1).says("needs a unit");
    with_config("{tiers: [{over: '2MB', keep: 0}]}").exits(1).says("nonzero");
    with_config("{threshold: -1}").exits(1).says("no age");
    with_config("{version: 2}").exits(1).says("`version` 1");
}

#[test]
fn comments_crlf_and_a_bom_change_nothing() {
    with_config("\u{feff}// nightly\r\n{ schedule: { cleanup: '5 4 * * *', }, }\r\n").exits(0).says("5 4 * * * /");
    with_config("// nothing yet").exits(0).says("0 3 * * 0 /");
    with_config("").exits(0).says("0 3 * * 0 /");
}

#[test]
fn a_config_nested_absurdly_deep_or_huge_is_refused() {
    with_config(format!("{{threshold: {}", "[".repeat(1_000_000))).exits(1).says("levels deep");
    with_config("{a:".repeat(1_000_000)).exits(1).says("levels deep");
    with_config(" ".repeat(17_000_000)).exits(1).says("at most 16");
}

#[test]
fn a_faulty_target_is_not_quoted() {
    let run = with_config("{notify: 'htps://hooks.example/SECRET'}").exits(1).says("`notify`");
    assert!(!run.stderr.contains("SECRET"), "{run}");
}

#[test]
fn the_example_in_the_manual_is_a_valid_config() {
    let page = include_str!("../../docs/config.md");
    let example = page.split("```json5\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    with_config(example).exits(0).says("health --recover");
}
