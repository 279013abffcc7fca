//! The commands in the manual.

use crate::support::Folder;

/// Each `console` block of these sections is run, after the `text` block that holds the model.
#[test]
fn the_manual_shows_what_its_commands_print() {
    let manual = include_str!("../../docs/debugging.md").replace("\r\n", "\n");
    let sections = &manual[manual.find("## A NaN").unwrap()..manual.find("## Dumps").unwrap()];
    let blocks = |kind: &str| {
        let start = format!("```{kind}\n");
        Vec::from_iter(sections.split(&start).skip(1).map(|rest| rest.split("```").next().unwrap()))
    };
    let (folder, commands) = (Folder::new(), blocks("console").concat());
    folder.write("attend.fl", blocks("text")[0]);
    let commands = Vec::from_iter(commands.split("$ fuselift ").skip(1));
    assert!(commands.len() >= 2);
    for (line, expected) in commands.iter().map(|command| command.split_once('\n').unwrap()) {
        let output = folder.command(line).output().unwrap();
        assert_eq!(String::from_utf8([output.stderr, output.stdout].concat()).unwrap().replace('\\', "/"), expected);
    }
}

#[test]
fn the_manuals_slow_graph_is_explained_and_cured() {
    let manual = include_str!("../../docs/debugging.md").replace("\r\n", "\n");
    let section = manual.split("\n## ").find(|section| section.starts_with("A slow graph")).unwrap();
    let after = |start: &str| Vec::from_iter(section.lines().filter_map(|line| line.strip_prefix(start)));
    let slow = section.split("```\n").find(|block| block.starts_with("func ")).unwrap();
    let cured = slow.replace(after("-  ")[0], after("+  ")[0]);

    let (folder, commands) = (Folder::new(), after("$ fuselift "));
    let operations = [slow, &cured].map(|function| {
        folder.write("gravity.fl", function);
        commands.iter().for_each(|command| _ = folder.succeeds(command));
        let json = folder.succeeds(&format!("{} --no-timing --json", commands[0]));
        assert_eq!(json.contains("The pow at line 4 is"), function == slow);
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["summary"]["operations"].as_u64().unwrap()
    });
    assert!(operations[0] > 4 * operations[1]);
}
