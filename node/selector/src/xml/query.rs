//! An XPath 1.0 expression: checked and priced once, then run against each body.

use xpath_eval::{
    EvalError, EvaluationContext, Expr, FilterExpr, LocationPath, PathExpr, PrimaryExpr,
};

use super::{
    Body,
    node::{BUDGET, LOWEST_PRICE, Meter, Node, Prices},
};
use crate::{
    error::Cause,
    limits::{DEPTH, PATTERN_BYTES, XPATH_PAIRWISE_BYTES},
    value::Truth,
};

#[derive(Debug)]
pub(crate) struct XPath {
    expression: Expr,
    prices: Prices,
}

impl XPath {
    /// An error comes with the byte of `text` at which it arose.
    pub fn compile(text: &str) -> Result<Self, (usize, Cause)> {
        if text.len() > PATTERN_BYTES {
            return Err((PATTERN_BYTES, Cause::PatternTooLong));
        }
        check_brackets(text)?;
        let expression = xpath_eval::parse(text)
            .map_err(|error| (error.position, Cause::XPath(error.message)))?;
        let mut parts = Vec::new();
        flatten(&expression, 0, &mut parts).map_err(|cause| (0, cause))?;

        // Each step may set off the whole expression, which the meter does not see.
        let step = text.len().max(LOWEST_PRICE);
        let pairwise = parts.iter().any(|part| is_pairwise(part));
        let byte = if pairwise { BUDGET / XPATH_PAIRWISE_BYTES } else { step };
        let prices = Prices { step, byte };

        // The library finds a bad function, argument or variable only on reaching it.
        let empty = Body::parse(b"<a/>").expect("this is XML");
        for part in parts {
            run(part, &empty, prices).map_err(|error| (0, Cause::XPath(error.to_string())))?;
        }
        Ok(Self { expression, prices })
    }

    /// Unknown if the budget runs out.
    pub fn truth(&self, body: &Body) -> Truth {
        run(&self.expression, body, self.prices).ok().flatten()
    }
}

fn run(expression: &Expr, body: &Body, prices: Prices) -> Result<Truth, EvalError> {
    let meter = Meter { budget: &body.budget, prices };
    let resolve_prefix = |prefix: &str| {
        let declared = body.document.root_element().lookup_namespace_uri(Some(prefix));
        let uri = if prefix == "xml" { roxmltree::NS_XML_URI } else { declared? };
        Some(meter.read(uri).to_owned())
    };
    let mut context = EvaluationContext::new(Node::new(body.document.root(), &meter));
    context.namespaces = Some(&resolve_prefix);
    let verdict = xpath_eval::evaluate_boolean(expression, &context)?;
    Ok((!meter.is_spent()).then_some(verdict))
}

/// The library's parser recurses at every bracket, without a limit.
fn check_brackets(text: &str) -> Result<(), (usize, Cause)> {
    let (mut depth, mut quote) = (0_usize, None);
    for (offset, byte) in text.bytes().enumerate() {
        match (quote, byte) {
            (Some(open), _) if open == byte => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[') if depth == DEPTH => return Err((offset, Cause::TooDeep)),
            (None, b'(' | b'[') => depth += 1,
            (None, b')' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// Lists an expression and everything in it.
fn flatten<'a>(expression: &'a Expr, depth: usize, parts: &mut Vec<&'a Expr>) -> Result<(), Cause> {
    if depth > DEPTH {
        return Err(Cause::TooDeep);
    }
    parts.push(expression);
    let children = match expression {
        Expr::Or(left, right)
        | Expr::And(left, right)
        | Expr::Equality(left, _, right)
        | Expr::Relational(left, _, right)
        | Expr::Additive(left, _, right)
        | Expr::Multiplicative(left, _, right)
        | Expr::Union(left, right) => vec![&**left, &**right],
        Expr::Negate(inner) => vec![&**inner],
        Expr::Path(PathExpr::Location(path)) => in_path(path).collect(),
        Expr::Path(PathExpr::Filter(filter)) => in_filter(filter).collect(),
        Expr::Path(PathExpr::FilterLocation(filter, path)) => {
            in_filter(filter).chain(in_path(path)).collect()
        }
    };
    children.into_iter().try_for_each(|child| flatten(child, depth + 1, parts))
}

fn in_path(path: &LocationPath) -> impl Iterator<Item = &Expr> {
    path.steps.iter().flat_map(|step| &step.predicates)
}

fn in_filter(filter: &FilterExpr) -> impl Iterator<Item = &Expr> {
    let inner = match &filter.primary {
        PrimaryExpr::Parenthesized(inner) => std::slice::from_ref(&**inner),
        PrimaryExpr::Function(call) => &call.args,
        _ => &[],
    };
    inner.iter().chain(&filter.predicates)
}

/// Whether it sets each of many things read against each of many others, unseen by the meter.
fn is_pairwise(expression: &Expr) -> bool {
    match expression {
        Expr::Equality(left, _, right) | Expr::Relational(left, _, right) => {
            !is_small(left) && !is_small(right)
        }
        Expr::Path(PathExpr::Filter(FilterExpr {
            primary: PrimaryExpr::Function(call), ..
        })) => call.name.local == "translate" && !call.args.get(1).is_some_and(is_small),
        _ => false,
    }
}

/// Whether its value is sure to be a number, a boolean or a literal.
fn is_small(expression: &Expr) -> bool {
    match expression {
        Expr::Path(PathExpr::Filter(filter)) => match &filter.primary {
            PrimaryExpr::Literal(_) | PrimaryExpr::Number(_) => true,
            PrimaryExpr::Parenthesized(inner) => is_small(inner),
            PrimaryExpr::Function(call) => {
                matches!(&*call.name.local, "count" | "last" | "number" | "position" | "sum")
            }
            PrimaryExpr::Variable(_) => false,
        },
        Expr::Path(_) | Expr::Union(..) => false,
        _ => true,
    }
}
