//! The document as the XPath evaluator sees it. Every move and every byte read is charged to a
//! budget. The evaluator cannot be interrupted, so once that is spent the document looks empty,
//! which soon ends any query.

use std::{cell::Cell, cmp::Ordering};

use roxmltree::NodeType;
use xpath_eval::{ExpandedName, NodeKind};

use crate::limits::XPATH_STEPS;

/// What a step costs an XPath of up to this many bytes.
pub(super) const LOWEST_PRICE: usize = 64;
pub(super) const BUDGET: usize = XPATH_STEPS * LOWEST_PRICE;

#[derive(Clone, Copy, Debug)]
pub(super) struct Prices {
    pub step: usize,
    pub byte: usize,
}

pub(super) struct Meter<'a> {
    pub budget: &'a Cell<usize>,
    pub prices: Prices,
}

impl Meter<'_> {
    pub fn is_spent(&self) -> bool {
        self.budget.get() == 0
    }

    /// The text, or nothing if it cannot be paid for.
    pub fn read<'t>(&self, text: &'t str) -> &'t str {
        if self.pay(self.prices.byte.saturating_mul(text.len() + 1)) { text } else { "" }
    }

    fn step(&self) -> bool {
        self.pay(self.prices.step)
    }

    fn pay(&self, cost: usize) -> bool {
        self.budget.update(|left| left.saturating_sub(cost));
        !self.is_spent()
    }
}

/// `roxmltree` has no nodes for an element's namespaces and attributes. In document order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Whole,
    Namespace(usize),
    Attribute(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    tree: roxmltree::Node<'a, 'a>,
    part: Part,
    meter: &'a Meter<'a>,
}

impl<'a> Node<'a> {
    pub fn new(tree: roxmltree::Node<'a, 'a>, meter: &'a Meter<'a>) -> Self {
        Self { tree, part: Part::Whole, meter }
    }

    fn parts(self, count: usize, part: fn(usize) -> Part) -> impl Iterator<Item = Self> + 'a {
        (0..count)
            .take_while(move |_| self.part == Part::Whole && self.meter.step())
            .map(move |index| Self { part: part(index), ..self })
    }

    /// The namespace and the local name.
    fn name(self) -> Option<(Option<&'a str>, &'a str)> {
        let (namespace, local) = match self.part {
            Part::Whole if self.tree.is_element() => {
                (self.tree.tag_name().namespace(), self.tree.tag_name().name())
            }
            Part::Whole => (None, self.tree.pi()?.target),
            Part::Namespace(index) => {
                (None, self.tree.namespaces().nth(index)?.name().unwrap_or_default())
            }
            Part::Attribute(index) => {
                let attribute = self.tree.attributes().nth(index)?;
                (attribute.namespace(), attribute.name())
            }
        };
        // `xmlns=""` puts an element in no namespace.
        Some((namespace.filter(|uri| !uri.is_empty()), local))
    }

    /// The value of a node that has no children.
    fn own_text(self) -> Option<&'a str> {
        match self.part {
            Part::Whole => self.tree.pi().map_or_else(|| self.tree.text(), |pi| pi.value),
            Part::Namespace(index) => Some(self.tree.namespaces().nth(index)?.uri()),
            Part::Attribute(index) => Some(self.tree.attributes().nth(index)?.value()),
        }
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.tree, self.part) == (other.tree, other.part)
    }
}

impl Eq for Node<'_> {}

impl<'a> xpath_eval::Node<'a> for Node<'a> {
    fn kind(self) -> NodeKind {
        match (self.part, self.tree.node_type()) {
            (Part::Namespace(_), _) => NodeKind::Namespace,
            (Part::Attribute(_), _) => NodeKind::Attribute,
            (Part::Whole, NodeType::Root) => NodeKind::Root,
            (Part::Whole, NodeType::Element) => NodeKind::Element,
            (Part::Whole, NodeType::PI) => NodeKind::ProcessingInstruction,
            (Part::Whole, NodeType::Comment) => NodeKind::Comment,
            (Part::Whole, NodeType::Text) => NodeKind::Text,
        }
    }

    fn parent(self) -> Option<Self> {
        let paid = self.meter.step();
        match self.part {
            Part::Whole => self.tree.parent().filter(|_| paid).map(|tree| Self { tree, ..self }),
            // Paid for or not: the evaluator panics on an attribute without an element.
            _ => Some(Self { part: Part::Whole, ..self }),
        }
    }

    fn children(self) -> impl Iterator<Item = Self> + 'a {
        let children = self.tree.children();
        children
            .take_while(move |_| self.part == Part::Whole && self.meter.step())
            .map(move |tree| Self { tree, ..self })
    }

    fn attributes(self) -> impl Iterator<Item = Self> + 'a {
        self.parts(self.tree.attributes().len(), Part::Attribute)
    }

    fn namespaces(self) -> impl Iterator<Item = Self> + 'a {
        self.parts(self.tree.namespaces().len(), Part::Namespace)
    }

    fn expanded_name(self) -> Option<ExpandedName> {
        let (namespace, local) = self.name()?;
        Some(ExpandedName {
            namespace_uri: namespace.map(|uri| self.meter.read(uri).into()),
            local_name: self.meter.read(local).into(),
        })
    }

    fn has_expanded_name(self, namespace: Option<&str>, local: &str) -> bool {
        self.name().is_some_and(|(own_namespace, own_local)| {
            own_local == local && own_namespace.map(|uri| self.meter.read(uri)) == namespace
        })
    }

    fn string_value(self) -> String {
        if !matches!(self.kind(), NodeKind::Root | NodeKind::Element) {
            return self.meter.read(self.own_text().unwrap_or_default()).into();
        }
        // Even an empty value is charged as a read, since it may be compared with every other.
        let mut value = String::from(self.meter.read(""));
        let inside = self.tree.descendants().take_while(|_| self.meter.step());
        let texts = inside.filter(|node| node.is_text()).filter_map(|node| node.text());
        value.extend(texts.map(|text| self.meter.read(text)));
        value
    }

    fn document_order(self, other: Self) -> Ordering {
        (self.tree.id().get(), self.part).cmp(&(other.tree.id().get(), other.part))
    }
}
