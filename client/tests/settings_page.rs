//! The reference page of settings says what their declarations say.

use holdfast_client::settings::{ALL, Scope};

#[test]
fn the_page_has_the_declared_settings_and_no_others() {
    let mut table = String::from("| --- | --- | --- | --- | --- | --- |\n");
    for setting in ALL {
        let targets = match setting.scope {
            Scope::Cluster => "cluster only",
            Scope::Names => "policy",
            Scope::Destinations => "queue, topic, policy",
            Scope::Queues => "queue, policy",
            Scope::Topics => "topic, policy",
        };
        table += &format!(
            "| `{}` | `{}` | {targets} | {} | {} | {} |\n",
            setting.name,
            setting.placeholder().replace('|', "\\|"),
            setting.format(setting.default),
            setting.journal_default.map_or("-".into(), |value| setting.format(value)),
            setting.help,
        );
    }
    let page = include_str!("../../docs/settings.md");
    assert!(page.contains(&format!("{table}\n")), "docs/settings.md needs these rows:\n{table}");
}
