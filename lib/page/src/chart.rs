//! A chart as inline SVG.

use crate::scale::{Ruler, Scale};
use crate::words::{clipped, escape};

const PAGE_WIDTH: f64 = 1150.0;
const LETTER_WIDTH: f64 = 6.8;
const LONGEST_LABEL: usize = 22;
const BAND_HEIGHT: f64 = 22.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 42.0;

/// A mark's colour, by its part in the story.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ink {
    /// The usual.
    Plain,
    /// What the reader came for.
    Strong,
    /// What was ruled out.
    Weak,
    /// A failure.
    Bad,
    /// Still going on.
    Live,
}

impl Ink {
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Strong => "strong",
            Self::Weak => "weak",
            Self::Bad => "bad",
            Self::Live => "live",
        }
    }
}

/// Something drawn. A bar lies in a band of the y axis, an area between two lines, and a limit is a dashed line across the chart. A `tip` shows
/// under the pointer.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Mark {
    Dot { x: f64, y: f64, ink: Ink, tip: String },
    Bar { from: f64, to: f64, y: f64, ink: Ink, tip: String },
    Line { points: Vec<(f64, f64)>, ink: Ink },
    Area { points: Vec<(f64, [f64; 2])>, ink: Ink },
    Label { x: f64, y: f64, text: String },
    LimitX { x: f64, label: String },
    LimitY { y: f64, label: String },
}

/// A side of a chart.
#[derive(Clone, Debug)]
pub struct Axis {
    /// What it shows.
    pub label: String,
    /// How it is divided.
    pub scale: Scale,
}

/// Marks over two axes, which stretch to hold them.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The caption.
    pub title: String,
    /// How many such charts fit across the page: 1, 2 or 3.
    pub per_row: u8,
    /// Left to right.
    pub x: Axis,
    /// Bottom to top; bands go top to bottom.
    pub y: Axis,
    /// Later ones are drawn over earlier ones.
    pub marks: Vec<Mark>,
    /// What the inks mean. Those that no mark uses are left out.
    pub legend: Vec<(Ink, String)>,
}

/// Where marks lie along one axis.
#[derive(Default)]
struct Places {
    data: Vec<f64>,
    limits: Vec<f64>,
}

impl Places {
    /// An axis stretches to a limit only if that leaves the data readable.
    fn ruler(self, scale: &Scale) -> Ruler<'_> {
        let tight = Ruler::over(scale, self.data.iter().copied());
        let near = self.limits.into_iter().filter(|&limit| tight.is_within(2.0, limit));
        Ruler::over(scale, self.data.into_iter().chain(near))
    }
}

impl Mark {
    fn add_to(&self, across: &mut Places, up: &mut Places) {
        let mut add = |x, y| {
            across.data.push(x);
            up.data.push(y);
        };
        match *self {
            Self::Dot { x, y, .. } | Self::Label { x, y, .. } => add(x, y),
            Self::Bar { from, to, y, .. } => [from, to].into_iter().for_each(|x| add(x, y)),
            Self::Line { ref points, .. } => points.iter().for_each(|&(x, y)| add(x, y)),
            Self::Area { ref points, .. } => {
                points.iter().for_each(|&(x, ys)| ys.into_iter().for_each(|y| add(x, y)))
            }
            Self::LimitX { x, .. } => across.limits.push(x),
            Self::LimitY { y, .. } => up.limits.push(y),
        }
    }

    fn uses(&self, wanted: Ink) -> bool {
        matches!(*self, Self::Dot { ink, .. } | Self::Bar { ink, .. } | Self::Line { ink, .. } | Self::Area { ink, .. } if ink == wanted)
    }
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>", escape(words))
}

fn line(class: &str, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) -> String {
    format!("<line class=\"{class}\" x1=\"{x1:.1}\" y1=\"{y1:.1}\" x2=\"{x2:.1}\" y2=\"{y2:.1}\"/>")
}

/// The plotting area, in the SVG's units.
struct Frame<'a> {
    across: Ruler<'a>,
    up: Ruler<'a>,
    is_downward: bool,
    left: f64,
    right: f64,
    bottom: f64,
}

impl Frame<'_> {
    fn x(&self, value: f64) -> f64 {
        self.left + self.across.place(value) * (self.right - self.left)
    }

    fn y(&self, value: f64) -> f64 {
        let share = self.up.place(value);
        TOP + if self.is_downward { share } else { 1.0 - share } * (self.bottom - TOP)
    }

    fn grid(&self) -> String {
        let across = self.across.ticks();
        let stride = across.len().div_ceil(10).max(1);
        let room =
            (((self.right - self.left) * stride as f64 / across.len() as f64 / LETTER_WIDTH) as usize).max(3);
        let vertical = across.iter().step_by(stride).map(|(value, label)| {
            let x = self.x(*value);
            line("grid", (x, TOP), (x, self.bottom))
                + &text(x, self.bottom + 16.0, "middle", &clipped(label, room))
        });
        let horizontal = self.up.ticks().into_iter().map(|(value, label)| {
            let y = self.y(value);
            line("grid", (self.left, y), (self.right, y))
                + &text(self.left - 6.0, y + 4.0, "end", &clipped(&label, LONGEST_LABEL))
        });
        vertical.chain(horizontal).collect()
    }

    fn draw(&self, mark: &Mark) -> String {
        let remark = |ruler: &Ruler, at: &f64| if ruler.is_within(0.0, *at) { "" } else { ", off the scale" };
        let tipped = |tag: &str, ink: &Ink, place: String, tip: &str| {
            format!("<{tag} class=\"{}\" {place}><title>{}</title></{tag}>", ink.class(), escape(tip))
        };
        match mark {
            Mark::Dot { x, y, ink, tip } => {
                let radius = if *ink == Ink::Strong { 4.5 } else { 3.0 };
                let place = format!("cx=\"{:.1}\" cy=\"{:.1}\" r=\"{radius}\"", self.x(*x), self.y(*y));
                tipped("circle", ink, place, tip)
            }
            Mark::Bar { from, to, y, ink, tip } => {
                let (x, y) = (self.x(*from), self.y(*y) - 7.0);
                let width = (self.x(*to) - x - 1.0).max(1.0);
                let place = format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"14\"");
                tipped("rect", ink, place, tip)
            }
            Mark::Line { points, ink } => {
                let points: String =
                    points.iter().map(|&(x, y)| format!("{:.1},{:.1} ", self.x(x), self.y(y))).collect();
                format!("<polyline class=\"{}\" points=\"{points}\"/>", ink.class())
            }
            Mark::Area { points, ink } => {
                let outline = points
                    .iter()
                    .map(|&(x, ys)| (x, ys[0]))
                    .chain(points.iter().rev().map(|&(x, ys)| (x, ys[1])));
                let points: String =
                    outline.map(|(x, y)| format!("{:.1},{:.1} ", self.x(x), self.y(y))).collect();
                format!("<polygon class=\"{}\" points=\"{points}\"/>", ink.class())
            }
            Mark::Label { x, y, text: words } => {
                let x = self.x(*x);
                let (offset, anchor) =
                    if x > f64::midpoint(self.left, self.right) { (-7.0, "end") } else { (7.0, "start") };
                text(x + offset, self.y(*y) + 13.0, anchor, words)
            }
            Mark::LimitX { x, label } => {
                let label = label.clone() + remark(&self.across, x);
                let x = self.x(*x);
                let (offset, anchor) =
                    if x > f64::midpoint(self.left, self.right) { (-5.0, "end") } else { (5.0, "start") };
                line("limit", (x, TOP), (x, self.bottom))
                    + &text(x + offset, self.bottom - 6.0, anchor, &label)
            }
            Mark::LimitY { y, label } => {
                let label = label.clone() + remark(&self.up, y);
                let y = self.y(*y);
                line("limit", (self.left, y), (self.right, y))
                    + &text(self.right, (y - 5.0).max(TOP + 14.0), "end", &label)
            }
        }
    }
}

impl Chart {
    pub(crate) fn html(&self) -> String {
        let [mut across, mut up]: [Places; 2] = Default::default();
        self.marks.iter().for_each(|mark| mark.add_to(&mut across, &mut up));
        let (across, up) = (across.ruler(&self.x.scale), up.ruler(&self.y.scale));
        let (size, tall) = match self.per_row {
            ..=1 => ("whole", 280.0),
            2 => ("half", 280.0),
            3.. => ("third", 190.0),
        };
        let (is_downward, bottom) = match &self.y.scale {
            Scale::Bands(names) => (true, TOP + names.len() as f64 * BAND_HEIGHT),
            _ => (false, TOP + tall),
        };
        let letters = up.ticks().iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0);
        let left = 28.0 + letters.min(LONGEST_LABEL) as f64 * LETTER_WIDTH;
        let width = PAGE_WIDTH / f64::from(self.per_row.max(1));
        let frame = Frame { across, up, is_downward, left, right: width - 16.0, bottom };

        let x_label = text(f64::midpoint(frame.left, frame.right), bottom + 35.0, "middle", &self.x.label);
        let y_label = text(-f64::midpoint(TOP, bottom), 12.0, "middle", &clipped(&self.y.label, 30));
        let used = self.legend.iter().filter(|(ink, _)| self.marks.iter().any(|mark| mark.uses(*ink)));
        let legend: String = used
            .map(|(ink, words)| format!("<span class=\"{}\">{}</span>", ink.class(), escape(words)))
            .collect();
        format!(
            "<figure class=\"{size}\"><figcaption>{title}</figcaption>\n\
             <svg role=\"img\" aria-label=\"{title}\" viewBox=\"0 0 {width:.0} {height:.0}\">\n\
             {grid}{x_label}<g transform=\"rotate(-90)\">{y_label}</g>\n{marks}\n</svg><div class=\"legend\">{legend}</div></figure>\n",
            title = escape(&self.title),
            height = bottom + BOTTOM,
            grid = frame.grid(),
            marks = self.marks.iter().map(|mark| frame.draw(mark)).collect::<String>(),
        )
    }
}
