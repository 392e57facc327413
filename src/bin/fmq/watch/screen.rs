//! What `fmq top` shows: the verdict, the devices, the channels of the chosen one, and the memory. It fits 80 by 24.

use fmq::text::plain;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Row, Table, TableState};

use super::columns::{self, Cell, Column, OF_CHANNELS, OF_DEVICES};
use super::picture::{Device, Picture};

const KEYS: &str = "↑↓ choose  ←→ sort  r reverse  b bottleneck  c channels  q quit";
/// The first column gives way down to this.
const NARROWEST_NAME: usize = 10;
const FEW_CHANNELS: usize = 3;
const MOST_SEGMENTS: usize = 2;

enum Choice {
    Bottleneck,
    /// Whichever device the sorting puts first.
    First,
    Labelled(String),
}

pub struct Screen {
    picture: Picture,
    chosen: Choice,
    /// The first column stands for the order of the data's flow.
    sorted_by: usize,
    is_reversed: bool,
    shows_all_channels: bool,
    table: TableState,
    page: usize,
}

impl Screen {
    pub fn new(picture: Picture) -> Self {
        let table = TableState::default();
        Self {
            picture,
            chosen: Choice::Bottleneck,
            sorted_by: 0,
            is_reversed: false,
            shows_all_channels: false,
            table,
            page: 1,
        }
    }

    pub fn picture(&self) -> &Picture {
        &self.picture
    }

    pub fn show(&mut self, picture: Picture) {
        self.picture = picture;
    }

    pub fn obey(&mut self, key: KeyCode) {
        let sortable = OF_DEVICES.len() - 1;
        match key {
            KeyCode::Up | KeyCode::Char('k') => self.choose(-1),
            KeyCode::Down | KeyCode::Char('j') => self.choose(1),
            KeyCode::PageUp => self.choose(-(self.page as isize)),
            KeyCode::PageDown | KeyCode::Char(' ') => self.choose(self.page as isize),
            KeyCode::Home | KeyCode::Char('g') => self.choose(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.choose(isize::MAX),
            KeyCode::Left => self.sort((self.sorted_by + sortable - 1) % sortable, false),
            KeyCode::Right => self.sort((self.sorted_by + 1) % sortable, false),
            KeyCode::Char('r') => self.sort(self.sorted_by, !self.is_reversed),
            KeyCode::Char('b') => self.chosen = Choice::Bottleneck,
            KeyCode::Char('c') | KeyCode::Enter => self.shows_all_channels ^= true,
            _ => {}
        }
    }

    fn sort(&mut self, column: usize, is_reversed: bool) {
        (self.sorted_by, self.is_reversed, self.chosen) = (column, is_reversed, Choice::First);
    }

    fn choose(&mut self, step: isize) {
        let devices = self.sorted();
        let at = self.place_of_chosen(&devices).saturating_add_signed(step);
        self.chosen = devices.get(at).or(devices.last()).map_or(Choice::First, |it| Choice::Labelled(it.label.clone()));
    }

    fn sorted(&self) -> Vec<&Device> {
        let weigh = |device| ((OF_DEVICES[self.sorted_by].cell)(device).weight, device);
        let mut weighed: Vec<_> = self.picture.devices.iter().map(weigh).collect();
        weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
        if self.is_reversed {
            weighed.reverse();
        }
        weighed.into_iter().map(|(_, device)| device).collect()
    }

    fn culprit(&self) -> Option<&String> {
        self.picture.bottleneck.as_ref().map(|it| &it.label)
    }

    fn place_of_chosen(&self, devices: &[&Device]) -> usize {
        let label = match &self.chosen {
            Choice::Bottleneck => self.culprit(),
            Choice::First => None,
            Choice::Labelled(label) => Some(label),
        };
        devices.iter().position(|device| Some(&device.label) == label).unwrap_or(0)
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let (picture, devices) = (&self.picture, self.sorted());
        let at = self.place_of_chosen(&devices);
        let room = if self.shows_all_channels { usize::from(frame.area().height) * 2 / 3 } else { FEW_CHANNELS };
        let channel_rows = devices.iter().map(|it| it.channels.len()).max().unwrap_or(0).min(room);
        let mut segments: Vec<_> = picture.segments.iter().collect();
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.used.saturating_mul(100) / segment.size.max(1)));
        segments.truncate(MOST_SEGMENTS);
        let lines = |count: usize| Constraint::Length(count as u16);
        let heights = [lines(2), Constraint::Fill(1), lines(channel_rows + 2), lines(segments.len()), lines(1)];
        let [head, list, details, memory, foot] = Layout::vertical(heights).areas(frame.area());

        let verdict = match columns::verdict(picture) {
            Some(verdict) => Line::from(verdict).red().bold(),
            None if picture.devices.is_empty() => Line::from("the run has ended"),
            None => Line::from("no device holds the others up").green(),
        };
        frame.render_widget(Paragraph::new(vec![Line::from(columns::headline(picture)).bold(), verdict]), head);
        let style = |device: &Device| match Some(&device.label) == self.culprit() {
            true => Style::new().red().bold(),
            false => Style::new(),
        };
        let sorting = Some((self.sorted_by, if self.is_reversed { "▲" } else { "▼" })).filter(|it| *it != (0, "▼"));
        let table = table(&OF_DEVICES, devices.iter().map(|&it| (it, style(it))), sorting, list.width);
        let mut state = self.table.with_selected(at);
        frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), list, &mut state);
        devices.get(at).inspect(|device| draw_details(device, frame, details));
        let names_hosts = columns::has_several_hosts(picture);
        let memory_lines = segments.iter().map(|it| whole_parts(columns::memory(it, names_hosts), memory.width));
        frame.render_widget(Paragraph::new(memory_lines.collect::<Vec<_>>()), memory);
        frame.render_widget(Line::from(KEYS).dim(), foot);
        let place = format!(" {} of {}", devices.len().min(at + 1), devices.len());
        frame.render_widget(Line::from(place).right_aligned(), foot);
        (self.table, self.page) = (state, usize::from(list.height).saturating_sub(1));
    }
}

fn draw_details(device: &Device, frame: &mut Frame<'_>, area: Rect) {
    let [title, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    let hidden = device.channels.len().saturating_sub(usize::from(list.height).saturating_sub(1));
    let facts = [
        Some(device.label.clone()),
        Some(columns::notes(device)).filter(|notes| !notes.is_empty()),
        device.pid.map(|pid| format!("pid {pid} on {}", plain(&device.host))),
        (hidden > 0).then(|| format!("{hidden} more channels")),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    frame.render_widget(Line::from(format!("── {facts} {}", "─".repeat(area.width.into()))).cyan(), title);
    let rows = device.channels.iter().map(|channel| (channel, Style::new()));
    frame.render_widget(table(&OF_CHANNELS, rows, None, list.width), list);
}

/// Each column is as wide as its texts, but the first gives way, and the last has what is left.
fn table<'a, T: 'a>(
    columns: &[Column<T>],
    rows: impl Iterator<Item = (&'a T, Style)>,
    sorting: Option<(usize, &str)>,
    width: u16,
) -> Table<'static> {
    let title = |(at, column): (usize, &Column<T>)| {
        let mark = sorting.filter(|&(sorted, _)| sorted == at).map_or("", |(_, mark)| mark);
        Cell { text: format!("{mark}{}", column.title), weight: 0.0, is_alarming: false }
    };
    let mut cells = vec![(columns.iter().enumerate().map(title).collect(), Style::new().bold().underlined())];
    cells.extend(rows.map(|(row, style)| (columns.iter().map(|it| (it.cell)(row)).collect::<Vec<_>>(), style)));
    let widest = |at: usize| cells.iter().map(|(row, _)| Span::raw(&row[at].text).width()).max().unwrap_or(0);
    let mut widths: Vec<_> = (0..columns.len() - 1).map(widest).collect();
    let others: usize = widths[1..].iter().map(|width| width + 1).sum();
    widths[0] = widths[0].min(usize::from(width).saturating_sub(others).max(NARROWEST_NAME));
    let left = usize::from(width).saturating_sub(widths[0] + others + 1);
    widths.extend((left >= columns[columns.len() - 1].title.len()).then_some(left));

    let draw = |(cell, (column, &width)): (Cell, (&Column<T>, &usize))| {
        let line = Line::from(if column.is_number { cell.text } else { fitted(cell.text, width) });
        let line = if column.is_number { line.right_aligned() } else { line };
        if cell.is_alarming { line.red().bold() } else { line }
    };
    let row = |(row, style): (Vec<Cell>, Style)| {
        Row::new(row.into_iter().zip(columns.iter().zip(&widths)).map(draw)).style(style)
    };
    let mut rows = cells.into_iter().map(row);
    let header = rows.next().unwrap_or_default();
    Table::new(rows, widths.iter().map(|&width| Constraint::Length(width as u16))).header(header)
}

/// Leaves out the parts, from the last `;` on, that do not fit.
fn whole_parts(mut text: String, width: u16) -> Line<'static> {
    while Span::raw(&text).width() > width.into()
        && let Some(end) = text.rfind("; ")
    {
        text.truncate(end);
    }
    text.into()
}

/// Cuts the middle out, since names and addresses often differ only at their ends.
fn fitted(text: String, width: usize) -> String {
    if Span::raw(&text).width() <= width {
        return text;
    }
    let (letters, kept) = (text.chars().collect::<Vec<_>>(), width.saturating_sub(1));
    let (start, end) = (kept - kept / 3, letters.len().saturating_sub(kept / 3));
    letters[..start.min(end)].iter().chain(&['…']).chain(&letters[end..]).collect()
}
