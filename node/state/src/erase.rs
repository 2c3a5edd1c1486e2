//! Taking single messages out of everything that has them.

use holdfast_client::proto::{Fate, MessageId};

use crate::{Machine, format::Erasure, run::Changing, runs::Located, store::Result};

impl Machine {
    /// Each node then removes the bytes from its own files; see [`crate::View::erasures`].
    pub(crate) fn erase(&mut self, messages: &[MessageId]) -> Result<()> {
        for message in messages {
            self.erasures.put([self.index(), message.index], Erasure {});
        }
        let client = self.client.clone();
        self.change_messages(messages, |run, number| run.destroy(number, Fate::Erased, &client))
    }

    pub(crate) fn give_up(&mut self, messages: &[MessageId]) -> Result<()> {
        self.change_messages(messages, |run, number| {
            if run.run().standing(number).is_live() {
                run.destroy(number, Fate::Lost, "");
            }
        })
    }

    /// Changes each message in every run that has it, given its number there.
    pub(crate) fn change_messages(
        &mut self,
        messages: &[MessageId],
        change: impl Fn(&mut Changing, usize),
    ) -> Result<()> {
        for of_entry in messages.chunk_by(|one, other| one.index == other.index) {
            let runs = self.runs.of_entry(of_entry[0].index)?.into_iter().map(|located| {
                let numbers = of_entry
                    .iter()
                    .filter_map(|it| located.run.positions.binary_search(&it.position).ok());
                (located.key, numbers.collect::<Vec<_>>())
            });
            for (key, numbers) in
                runs.filter(|(_, numbers)| !numbers.is_empty()).collect::<Vec<_>>()
            {
                let destination = self.catalog.get_mut(key.place.destination);
                self.runs.change(key, destination, |run| {
                    numbers.iter().for_each(|&number| change(run, number))
                })?;
                self.stirred.insert(key.place.destination);
            }
        }
        Ok(())
    }

    /// Whether any of the messages was erased. One whose run has gone may have been.
    pub(crate) fn any_erased(&self, messages: &[MessageId]) -> Result<bool> {
        for of_entry in messages.chunk_by(|one, other| one.index == other.index) {
            let intact = |Located { run, .. }: &Located| {
                let numbers =
                    of_entry.iter().filter_map(|it| run.positions.binary_search(&it.position).ok());
                numbers.filter(|&number| run.standing(number).entered_history()).count()
            };
            if self.runs.of_entry(of_entry[0].index)?.iter().map(intact).sum::<usize>()
                < of_entry.len()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The names of the destinations that need a message's body.
    pub fn holders(&self, message: &MessageId) -> Result<Vec<String>> {
        let holders = self.runs.of_entry(message.index)?.into_iter().filter(|located| {
            located
                .run
                .positions
                .binary_search(&message.position)
                .is_ok_and(|number| located.run.standing(number).is_live())
        });
        Ok(holders
            .map(|located| self.catalog.get(located.key.place.destination).name.clone())
            .collect())
    }
}
