//! An explanation as one HTML file, which needs nothing else.
//!
//! A model's text enters only as JSON, and the script makes only text of it. Should that ever fail,
//! the page's policy lets nothing run but our script, and nothing be fetched.

use base64::prelude::{BASE64_STANDARD, Engine};

const STYLES: &[&str] = &[include_str!("theme.css"), include_str!("panels.css")];

/// They become one module, so no two have a top-level name in common. Only `main.js` acts on loading.
const SCRIPTS: &[&str] = &[
    include_str!("text.js"),
    include_str!("dom.js"),
    include_str!("canvas.js"),
    include_str!("list.js"),
    include_str!("report.js"),
    include_str!("selection.js"),
    include_str!("graph/lanes.js"),
    include_str!("graph/boxes.js"),
    include_str!("graph/layers.js"),
    include_str!("graph/layout.js"),
    include_str!("graph/camera.js"),
    include_str!("graph/paint_box.js"),
    include_str!("graph/paint.js"),
    include_str!("graph/minimap.js"),
    include_str!("graph/gestures.js"),
    include_str!("graph/view.js"),
    include_str!("panels/tips.js"),
    include_str!("panels/table.js"),
    include_str!("panels/roofline.js"),
    include_str!("panels/details.js"),
    include_str!("panels/listing.js"),
    include_str!("panels/stages.js"),
    include_str!("panels/search.js"),
    include_str!("panels/frame.js"),
    include_str!("main.js"),
];

pub(super) fn render(json: &str) -> String {
    let (style, script) = (joined(STYLES), joined(SCRIPTS));
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; \
         style-src '{}'; script-src '{}'",
        fingerprint(&style),
        fingerprint(&script),
    );
    // In JSON a `<` can stand only in a string. Without it, nothing ends the element or starts a comment.
    let report = json.replace('<', "\\u003c");
    format!(include_str!("page.html"), policy = policy, style = style, report = report, script = script)
}

/// Without imports, and with the line ends that a browser hashes, whichever the checkout has.
fn joined(files: &[&str]) -> String {
    let lines = files.iter().flat_map(|file| file.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn fingerprint(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(hmac_sha256::Hash::hash(text.as_bytes())))
}
