//! Flame graphs: weighed stacks as an SVG picture, or folded into lines for other tools.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::output::{printable, thousands};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const TITLE_HEIGHT: usize = 40;
const CHARACTER_WIDTH: f64 = 7.3;
/// Narrower boxes could not be seen, and there may be millions of them.
const MIN_BOX_WIDTH: f64 = 0.1;

/// Stacks of names, outermost first. The weights of equal stacks add up.
#[derive(Default)]
pub struct FlameGraph(BTreeMap<Vec<String>, u64>);

impl FromIterator<(Vec<String>, u64)> for FlameGraph {
    fn from_iter<I: IntoIterator<Item = (Vec<String>, u64)>>(stacks: I) -> Self {
        let mut graph = Self::default();
        for (stack, weight) in stacks.into_iter().filter(|(stack, weight)| !stack.is_empty() && *weight > 0) {
            let total = graph.0.entry(stack).or_default();
            *total = total.saturating_add(weight);
        }
        graph
    }
}

/// One box: a name, over the stacks that share it and everything below it.
struct Span<'a> {
    name: &'a str,
    depth: usize,
    start: u64,
    end: u64,
}

impl FlameGraph {
    /// Writes a line for each stack: its names joined by semicolons, a space, and its weight.
    pub fn write_folded(&self, out: &mut impl Write) -> io::Result<()> {
        self.0.iter().try_for_each(|(stack, weight)| {
            let names: Vec<_> = stack.iter().map(|name| printable(name).replace(';', ",")).collect();
            writeln!(out, "{} {weight}", names.join(";"))
        })
    }

    /// Writes the picture. `unit` says what the weights count, as in `bytes`.
    pub fn write_svg(&self, out: &mut impl Write, title: &str, unit: &str) -> io::Result<()> {
        let mut spans = self.spans();
        let total = spans.last().map_or(0, |all| all.end).max(1) as f64;
        let scale = (WIDTH - 2.0 * MARGIN) / total;
        spans.retain(|span| (span.end - span.start) as f64 * scale >= MIN_BOX_WIDTH);
        let rows = spans.iter().map(|span| span.depth + 1).max().unwrap_or(0);
        let height = TITLE_HEIGHT + (rows + 1) * ROW;
        writeln!(
            out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<style>g:hover rect {{ stroke: #000 }}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text x="50%" y="24" font-size="16" text-anchor="middle">{}</text>"##,
            escape(title)
        )?;
        for span in spans {
            let weight = span.end - span.start;
            let (x, y) = (MARGIN + span.start as f64 * scale, TITLE_HEIGHT + (rows - 1 - span.depth) * ROW);
            let (width, share) = (weight as f64 * scale, weight as f64 * 100.0 / total);
            writeln!(
                out,
                r#"<g><title>{} ({} {}, {share:.2}%)</title><rect x="{x:.1}" y="{y}" width="{width:.1}" height="{}" fill="{}"/><text x="{:.1}" y="{}">{}</text></g>"#,
                escape(span.name),
                thousands(weight),
                escape(unit),
                ROW - 1,
                colour(span.name),
                x + 3.0,
                y + 12,
                escape(&fit(span.name, width)),
            )?;
        }
        writeln!(out, "</svg>")
    }

    /// Sweeps the sorted stacks from left to right. The last span is the one below all others.
    fn spans(&self) -> Vec<Span<'_>> {
        let (mut spans, mut open, mut position) = (Vec::new(), Vec::<Span<'_>>::new(), 0_u64);
        for (stack, weight) in
            self.0.iter().map(|(stack, &weight)| (&stack[..], weight)).chain([(&[][..], 0)])
        {
            let shared = open.iter().zip(stack).take_while(|(span, name)| span.name == *name).count();
            spans.extend(open.drain(shared..).map(|span| Span { end: position, ..span }));
            let names = stack.iter().zip(1..).skip(shared);
            open.extend(names.map(|(name, depth)| Span { name, depth, start: position, end: position }));
            position = position.saturating_add(weight);
        }
        spans.push(Span { name: "all", depth: 0, start: 0, end: position });
        spans
    }
}

fn escape(text: &str) -> String {
    let is_xml = |c: &char| !matches!(c, '\u{fffe}' | '\u{ffff}');
    let text: String = printable(text).chars().filter(is_xml).collect();
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// As much of `name` as fits in a box.
fn fit(name: &str, width: f64) -> String {
    match ((width - 4.0) / CHARACTER_WIDTH) as usize {
        room if name.chars().count() <= room => name.to_owned(),
        0..3 => String::new(),
        room => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// A warm colour that depends only on the name, so that two graphs can be compared.
fn colour(name: &str) -> String {
    let hash = name.bytes().fold(0_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("#{:02x}{:02x}{:02x}", 225 + hash % 31, 110 + (hash >> 8) % 120, 40 + (hash >> 16) % 50)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(stacks: &[(&str, u64)]) -> FlameGraph {
        stacks
            .iter()
            .map(|&(stack, weight)| (stack.split(' ').map(str::to_owned).collect(), weight))
            .collect()
    }

    #[test]
    fn a_box_spans_all_the_stacks_above_it() {
        let graph = graph(&[("main b", 2), ("main a x", 3), ("main", 1), ("main b", 4), ("other", 0)]);
        let mut spans: Vec<_> =
            graph.spans().iter().map(|it| (it.depth, it.name, it.start, it.end)).collect();
        spans.sort_unstable();
        assert_eq!(
            spans,
            [(0, "all", 0, 10), (1, "main", 0, 10), (2, "a", 1, 4), (2, "b", 4, 10), (3, "x", 1, 4)]
        );
    }

    #[test]
    fn names_stay_text() {
        let (graph, mut svg, mut folded) = (graph(&[("<script>& [u8;4]\n", 7)]), Vec::new(), Vec::new());
        graph.write_svg(&mut svg, "</text>", "bytes").unwrap();
        graph.write_folded(&mut folded).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        assert!(
            svg.contains("<title>&lt;script&gt;&amp; (7 bytes, 100.00%)</title>")
                && svg.contains("&lt;/text&gt;")
        );
        assert_eq!(String::from_utf8(folded).unwrap(), "<script>&;[u8,4]\\n 7\n");
    }
}
