//! Seeded random inputs. A failure prints the input.

use fastrand::Rng;

use super::*;

fn draw(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

#[test]
fn any_text_is_a_selector_or_an_error_that_points_into_it() {
    let sql = "age |nan|yes|digits| AND | OR |NOT | BETWEEN | IN | LIKE | ESCAPE | IS |NULL|XPATH |\
               (|)|'|'%'|\"|,|=|<|>|+|-|*|/|0|1|0x|e|p|.|_|9223372036854775807|é|名|\n|\x1b|\0";
    let xpath = "/|//|a|@b|*|.|..|[|]|(|)|1|-|=|<|,|\"|\"é\"|名|:|::|$| or |following::|\
                 namespace::|text()|name(|substring(|id(|lang(";
    let mut envelope = sample();
    envelope.message.as_mut().unwrap().body = Some("<a b='é'>1<a xmlns:p='u'/><?p?></a>".into());
    for (pieces, open, close) in [(sql, "", ""), (xpath, "XPATH '", "'")] {
        let pieces: Vec<_> = pieces.split('|').collect();
        let (mut rng, mut matched) = (Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let text = format!("{open}{}{close}", draw(&mut rng, &pieces, 7));
            match Selector::parse(&text) {
                Ok(selector) if selector.is_blank() => {}
                Ok(selector) => matched += usize::from(selector.matches("q", &envelope)),
                Err(error) => {
                    assert!(error.column() <= text.chars().count() + 1, "{text:?}");
                    assert_eq!(error.to_string().matches(char::is_control).count(), 2, "{text:?}");
                }
            }
        }
        assert!(matched > 100, "only {matched} selectors matched");
    }
}

fn naive_like(pattern: &[char], text: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skip| naive_like(rest, &text[skip..])),
        ['_', rest @ ..] => !text.is_empty() && naive_like(rest, &text[1..]),
        ['!', wanted, rest @ ..] | [wanted, rest @ ..] => {
            text.first() == Some(wanted) && naive_like(rest, &text[1..])
        }
    }
}

#[test]
fn like_agrees_with_a_naive_model() {
    let mut rng = Rng::with_seed(2);
    let characters = |text: &str| text.chars().collect::<Vec<_>>();
    for _ in 0..50_000 {
        let pattern = draw(&mut rng, &["a", "a", "é", "%", "%", "%", "_", "_", "!%", "!!"], 7);
        let value = draw(&mut rng, &["a", "a", "a", "é", "é", "%", "!", "\n"], 8);
        assert_eq!(
            matches(
                &format!("v LIKE '{pattern}' ESCAPE '!'"),
                &with_headers([("v", text(&value))])
            ),
            naive_like(&characters(&pattern), &characters(&value)),
            "{value:?} LIKE {pattern:?}"
        );
    }
}

#[test]
fn like_does_not_backtrack() {
    let envelope = with_headers([("v", text(&"a".repeat(100_000)))]);
    check(&envelope, FALSE, &[&format!("v LIKE '{}%b%'", "%a_".repeat(300))]);
}
