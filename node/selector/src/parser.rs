//! Recursive descent over this grammar, refusing operands whose type can never be right.
//!
//! ```text
//! or        = and {OR and}
//! and       = not {AND not}
//! not       = NOT not | predicate
//! predicate = sum [comparison sum | [NOT] BETWEEN sum AND sum]
//!           | name ([NOT] IN "(" text {"," text} ")" | [NOT] LIKE text [ESCAPE text] | IS [NOT] NULL)
//! sum       = product {("+" | "-") product}
//! product   = signed {("*" | "/") signed}
//! signed    = ("+" | "-") signed | primary
//! primary   = number | text | name | TRUE | FALSE | XPATH text | "(" or ")"
//! ```

use std::{collections::BTreeSet, mem};

use crate::{
    error::{Cause, Mistake},
    expression::{Condition, Expression},
    field::Field,
    lexer::{Lexer, Token},
    like::Pattern,
    limits::{DEPTH, SELECTOR_BYTES},
    number,
    value::{Comparison, Number, Operator},
    xml::XPath,
};

const COMPARISONS: [(&str, Comparison); 6] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];

#[derive(Debug)]
pub(crate) struct Parsed {
    pub condition: Condition,
    pub converts_text: bool,
    pub needs_body: bool,
}

/// `None` if the text is blank.
pub(crate) fn parse(text: &str) -> Result<Option<Parsed>, Mistake> {
    if text.len() > SELECTOR_BYTES {
        return Err(Cause::TooLong.at(SELECTOR_BYTES));
    }
    let mut lexer = Lexer::new(text);
    let mut converts_text = false;
    loop {
        if lexer.take_prefix("convert_string_expressions:") {
            converts_text = true;
        } else if lexer.take_prefix("hyphenated_props:") {
            lexer.hyphenated_names = true;
        } else {
            break;
        }
    }
    let (token, offset) = lexer.next()?;
    if token == Token::End {
        return Ok(None);
    }
    let mut parser = Parser { lexer, token, offset, depth: 0, needs_body: false };
    let condition = parser.condition(Parser::or)?;
    if parser.token != Token::End {
        return Err(parser.expected("an operator or the end of the selector"));
    }
    Ok(Some(Parsed { condition, converts_text, needs_body: parser.needs_body }))
}

type Rule<'a> = fn(&mut Parser<'a>) -> Result<Expression, Mistake>;

struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The first token not yet consumed, and where it starts.
    token: Token<'a>,
    offset: usize,
    depth: usize,
    needs_body: bool,
}

impl<'a> Parser<'a> {
    fn or(&mut self) -> Result<Expression, Mistake> {
        self.logic("OR", Self::and, Condition::Any)
    }

    fn and(&mut self) -> Result<Expression, Mistake> {
        self.logic("AND", Self::not, Condition::All)
    }

    fn logic(
        &mut self,
        keyword: &'static str,
        operand: Rule<'a>,
        join: fn(Vec<Condition>) -> Condition,
    ) -> Result<Expression, Mistake> {
        let first = operand(self)?;
        if self.token != Token::Fixed(keyword) {
            return Ok(first);
        }
        let mut parts = vec![self.as_condition(first)?];
        while self.accept(keyword)? {
            parts.push(self.condition(operand)?);
        }
        Ok(join(parts).into())
    }

    fn not(&mut self) -> Result<Expression, Mistake> {
        if self.token != Token::Fixed("NOT") {
            return self.predicate();
        }
        self.nested(|parser| Ok(Condition::Not(Box::new(parser.condition(Self::not)?)).into()))
    }

    fn predicate(&mut self) -> Result<Expression, Mistake> {
        let start = self.offset;
        let left = self.sum()?;
        self.test_of(left, start)
    }

    /// Whatever follows the left side of a predicate.
    fn test_of(&mut self, left: Expression, start: usize) -> Result<Expression, Mistake> {
        if let Some(comparison) = self.accept_one_of(&COMPARISONS)? {
            let (left, right) = if comparison.orders() {
                (as_number(left, start)?, self.number(Self::sum)?)
            } else {
                (left, self.sum()?)
            };
            return Ok(Condition::Compare(left, comparison, right).into());
        }
        let negated = self.accept("NOT")?;
        let condition = if self.accept("BETWEEN")? {
            let (tested, low) = (as_number(left, start)?, self.number(Self::sum)?);
            self.require("AND", "AND, then the upper bound")?;
            Condition::Between { tested, low, high: self.number(Self::sum)?, negated }
        } else if self.accept("IN")? {
            Condition::In(as_field(left, start)?, self.set()?).negated_if(negated)
        } else if self.accept("LIKE")? {
            Condition::Like(as_field(left, start)?, self.pattern()?).negated_if(negated)
        } else if negated {
            return Err(self.expected("BETWEEN, IN or LIKE"));
        } else if self.accept("IS")? {
            let (field, negated) = (as_field(left, start)?, self.accept("NOT")?);
            self.require("NULL", "NULL")?;
            Condition::IsNull(field).negated_if(negated)
        } else if self.token == Token::Stray {
            return Err(self.expected("an operator, such as = or <>"));
        } else {
            return Ok(left);
        };
        Ok(condition.into())
    }

    fn set(&mut self) -> Result<BTreeSet<String>, Mistake> {
        self.require("(", "an opening parenthesis")?;
        let mut set = BTreeSet::from([self.text()?]);
        while self.accept(",")? {
            set.insert(self.text()?);
        }
        self.require(")", "a comma or a closing parenthesis")?;
        Ok(set)
    }

    fn pattern(&mut self) -> Result<Pattern, Mistake> {
        let (start, pattern) = (self.offset, self.text()?);
        let mut escape = None;
        if self.accept("ESCAPE")? {
            let mistake = self.expected("exactly one escape character");
            escape = Some(self.text()?.parse().map_err(|_| mistake)?);
        }
        Pattern::new(&pattern, escape).map_err(|cause| cause.at(start))
    }

    fn sum(&mut self) -> Result<Expression, Mistake> {
        self.arithmetic(&[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<Expression, Mistake> {
        self.arithmetic(&[("*", Operator::Multiply), ("/", Operator::Divide)], Self::signed)
    }

    fn arithmetic(
        &mut self,
        operators: &[(&'static str, Operator)],
        operand: Rule<'a>,
    ) -> Result<Expression, Mistake> {
        let (start, first) = (self.offset, operand(self)?);
        let mut rest = Vec::new();
        while let Some(operator) = self.accept_one_of(operators)? {
            rest.push((operator, self.number(operand)?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expression::Arithmetic(Box::new(as_number(first, start)?), rest))
    }

    fn signed(&mut self) -> Result<Expression, Mistake> {
        let Token::Fixed(sign @ ("+" | "-")) = self.token else { return self.primary() };
        self.nested(|parser| {
            if let Token::Number(literal) = parser.token {
                return parser.literal(literal, sign == "-");
            }
            let factor = Expression::Number(Number::Exact(if sign == "-" { -1 } else { 1 }));
            let operand = parser.number(Self::signed)?;
            Ok(Expression::Arithmetic(Box::new(factor), vec![(Operator::Multiply, operand)]))
        })
    }

    fn primary(&mut self) -> Result<Expression, Mistake> {
        let expression = match &mut self.token {
            Token::Fixed("(") => {
                let inner = self.nested(Self::or)?;
                self.require(")", "an operator or a closing parenthesis")?;
                return Ok(inner);
            }
            Token::Fixed("XPATH") => return self.xpath(),
            &mut Token::Number(literal) => return self.literal(literal, false),
            Token::Fixed(word @ ("TRUE" | "FALSE")) => Condition::Constant(*word == "TRUE").into(),
            Token::Text(text) => Expression::Text(mem::take(text)),
            Token::Name(name) => Expression::Field(Field::named(mem::take(name))),
            Token::Fixed("NULL") => return Err(self.expected("a value; to test for NULL, use IS")),
            _ => return Err(self.expected("a name, a number or a string in single quotes")),
        };
        self.needs_body |= matches!(expression, Expression::Field(Field::Size));
        self.advance()?;
        Ok(expression)
    }

    fn literal(&mut self, literal: &str, negative: bool) -> Result<Expression, Mistake> {
        let number = number::parse(literal, negative).ok_or(Cause::Number.at(self.offset))?;
        self.advance()?;
        Ok(Expression::Number(number))
    }

    fn xpath(&mut self) -> Result<Expression, Mistake> {
        self.advance()?;
        self.needs_body = true;
        let content_start = self.offset + 1;
        let text = self.text()?;
        let xpath = XPath::compile(&text).map_err(|(offset, cause)| {
            let doubled_quotes = text.bytes().take(offset).filter(|&byte| byte == b'\'').count();
            cause.at(content_start + offset + doubled_quotes)
        })?;
        Ok(Condition::XPath(xpath).into())
    }

    fn text(&mut self) -> Result<String, Mistake> {
        let Token::Text(text) = &mut self.token else {
            return Err(self.expected("a string in single quotes"));
        };
        let text = mem::take(text);
        self.advance()?;
        Ok(text)
    }

    fn number(&mut self, rule: Rule<'a>) -> Result<Expression, Mistake> {
        let start = self.offset;
        as_number(rule(self)?, start)
    }

    fn condition(&mut self, rule: Rule<'a>) -> Result<Condition, Mistake> {
        let expression = rule(self)?;
        self.as_condition(expression)
    }

    fn as_condition(&self, just_parsed: Expression) -> Result<Condition, Mistake> {
        match just_parsed {
            Expression::Condition(condition) => Ok(*condition),
            Expression::Field(field) => Ok(Condition::Flag(field)),
            _ => Err(self.expected("a comparison, such as = or >")),
        }
    }

    /// Consumes a token that opens a level of nesting, and parses what is inside.
    fn nested(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<Expression, Mistake>,
    ) -> Result<Expression, Mistake> {
        if self.depth == DEPTH {
            return Err(Cause::TooDeep.at(self.offset));
        }
        self.advance()?;
        self.depth += 1;
        let expression = inside(self);
        self.depth -= 1;
        expression
    }

    fn advance(&mut self) -> Result<(), Mistake> {
        (self.token, self.offset) = self.lexer.next()?;
        Ok(())
    }

    fn accept(&mut self, fixed: &'static str) -> Result<bool, Mistake> {
        Ok(self.accept_one_of(&[(fixed, ())])?.is_some())
    }

    fn accept_one_of<T: Copy>(
        &mut self,
        table: &[(&'static str, T)],
    ) -> Result<Option<T>, Mistake> {
        let found = table.iter().find(|(fixed, _)| self.token == Token::Fixed(fixed));
        found.map(|&(_, meaning)| self.advance().map(|()| meaning)).transpose()
    }

    fn require(&mut self, fixed: &'static str, description: &'static str) -> Result<(), Mistake> {
        if self.accept(fixed)? { Ok(()) } else { Err(self.expected(description)) }
    }

    fn expected(&self, description: &'static str) -> Mistake {
        Cause::Expected(description).at(self.offset)
    }
}

fn as_number(expression: Expression, start: usize) -> Result<Expression, Mistake> {
    match expression {
        Expression::Text(_) | Expression::Condition(_) => {
            Err(Cause::Expected("a number; strings and booleans take only = and <>").at(start))
        }
        _ => Ok(expression),
    }
}

fn as_field(expression: Expression, start: usize) -> Result<Field, Mistake> {
    match expression {
        Expression::Field(field) => Ok(field),
        _ => Err(Cause::Expected("a name before IN, LIKE or IS").at(start)),
    }
}
