//! A chart as inline SVG.

use crate::escape;
use crate::scale::{Ruler, Scale};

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

/// Something drawn. A `tip` shows under the pointer.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Mark {
    Dot {
        x: f64,
        y: f64,
        ink: Ink,
        tip: String,
    },
    /// A horizontal bar in a band of the y axis.
    Bar {
        from: f64,
        to: f64,
        y: f64,
        ink: Ink,
        tip: String,
    },
    Line {
        points: Vec<(f64, f64)>,
        ink: Ink,
    },
    /// A dashed line across the chart at this x.
    LimitX {
        x: f64,
        label: String,
    },
    /// A dashed line across the chart at this y.
    LimitY {
        y: f64,
        label: String,
    },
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

impl Mark {
    /// Where its data lie along the x axis (0) or the y axis (1).
    fn extent(&self, axis: usize) -> Vec<f64> {
        match *self {
            Self::Dot { x, y, .. } => vec![[x, y][axis]],
            Self::Bar { from, to, y, .. } => vec![[from, y][axis], [to, y][axis]],
            Self::Line { ref points, .. } => points.iter().map(|&(x, y)| [x, y][axis]).collect(),
            Self::LimitX { .. } | Self::LimitY { .. } => Vec::new(),
        }
    }

    fn limit(&self, axis: usize) -> Option<f64> {
        match (self, axis) {
            (&Self::LimitX { x: at, .. }, 0) | (&Self::LimitY { y: at, .. }, 1) => Some(at),
            _ => None,
        }
    }

    fn uses(&self, wanted: Ink) -> bool {
        matches!(*self, Self::Dot { ink, .. } | Self::Bar { ink, .. } | Self::Line { ink, .. } if ink == wanted)
    }
}

fn clipped(label: &str, letters: usize) -> String {
    if label.chars().count() <= letters {
        label.to_owned()
    } else {
        label.chars().take(letters - 1).chain(['…']).collect()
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
    rulers: [Ruler<'a>; 2],
    is_downward: bool,
    left: f64,
    right: f64,
    bottom: f64,
}

impl Frame<'_> {
    fn x(&self, value: f64) -> f64 {
        self.left + self.rulers[0].place(value) * (self.right - self.left)
    }

    fn y(&self, value: f64) -> f64 {
        let share = self.rulers[1].place(value);
        TOP + if self.is_downward { share } else { 1.0 - share } * (self.bottom - TOP)
    }

    fn grid(&self) -> String {
        let across = self.rulers[0].ticks();
        let stride = across.len().div_ceil(10).max(1);
        let room =
            (((self.right - self.left) * stride as f64 / across.len() as f64 / LETTER_WIDTH) as usize).max(3);
        let vertical = across.iter().step_by(stride).map(|(value, label)| {
            let x = self.x(*value);
            line("grid", (x, TOP), (x, self.bottom))
                + &text(x, self.bottom + 16.0, "middle", &clipped(label, room))
        });
        let horizontal = self.rulers[1].ticks().into_iter().map(|(value, label)| {
            let y = self.y(value);
            line("grid", (self.left, y), (self.right, y))
                + &text(self.left - 6.0, y + 4.0, "end", &clipped(&label, LONGEST_LABEL))
        });
        vertical.chain(horizontal).collect()
    }

    fn draw(&self, mark: &Mark) -> String {
        let is_off_scale =
            (0..2).any(|axis| mark.limit(axis).is_some_and(|at| !self.rulers[axis].is_within(0.0, at)));
        let remark = if is_off_scale { ", off the scale" } else { "" };
        match mark {
            Mark::Dot { x, y, ink, tip } => {
                let (x, y, radius) = (self.x(*x), self.y(*y), if *ink == Ink::Strong { 4.5 } else { 3.0 });
                format!(
                    "<circle class=\"{}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\"><title>{}</title></circle>",
                    ink.class(),
                    escape(tip)
                )
            }
            Mark::Bar { from, to, y, ink, tip } => {
                let (x, y, width) =
                    (self.x(*from), self.y(*y) - 7.0, (self.x(*to) - self.x(*from) - 1.0).max(1.0));
                let place = format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"14\"");
                format!("<rect class=\"{}\" {place}><title>{}</title></rect>", ink.class(), escape(tip))
            }
            Mark::Line { points, ink } => {
                let points: String =
                    points.iter().map(|&(x, y)| format!("{:.1},{:.1} ", self.x(x), self.y(y))).collect();
                format!("<polyline class=\"{}\" points=\"{points}\"/>", ink.class())
            }
            Mark::LimitX { x, label } => {
                let x = self.x(*x);
                let (offset, anchor) =
                    if x > f64::midpoint(self.left, self.right) { (-5.0, "end") } else { (5.0, "start") };
                line("limit", (x, TOP), (x, self.bottom))
                    + &text(x + offset, self.bottom - 6.0, anchor, &format!("{label}{remark}"))
            }
            Mark::LimitY { y, label } => {
                let y = self.y(*y);
                line("limit", (self.left, y), (self.right, y))
                    + &text(self.right, (y - 5.0).max(TOP + 14.0), "end", &format!("{label}{remark}"))
            }
        }
    }
}

impl Chart {
    /// An axis stretches to a limit only if that leaves the data readable.
    fn ruler<'a>(&self, axis: usize, scale: &'a Scale) -> Ruler<'a> {
        let data = || self.marks.iter().flat_map(|mark| mark.extent(axis));
        let tight = Ruler::over(scale, data());
        let limits = self.marks.iter().filter_map(|mark| mark.limit(axis));
        Ruler::over(scale, data().chain(limits.filter(|&limit| tight.is_within(2.0, limit))))
    }

    pub(crate) fn html(&self) -> String {
        let rulers = [self.ruler(0, &self.x.scale), self.ruler(1, &self.y.scale)];
        let (size, tall) =
            [("whole", 280.0), ("half", 280.0), ("third", 190.0)][usize::from(self.per_row.clamp(1, 3)) - 1];
        let bands = if let Scale::Bands(names) = &self.y.scale {
            Some(names.len() as f64 * BAND_HEIGHT)
        } else {
            None
        };
        let letters = rulers[1]
            .ticks()
            .iter()
            .map(|(_, label)| label.chars().count().min(LONGEST_LABEL))
            .max()
            .unwrap_or(0);
        let (width, bottom) = (PAGE_WIDTH / f64::from(self.per_row.max(1)), TOP + bands.unwrap_or(tall));
        let frame = Frame {
            rulers,
            is_downward: bands.is_some(),
            left: 28.0 + letters as f64 * LETTER_WIDTH,
            right: width - 16.0,
            bottom,
        };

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
