import { print } from '../../common/print.ts';
import { repairJournal } from '../../journal/repair.ts';
import { type CampaignOptions, locate } from '../../run/locate.ts';

export async function main(options: CampaignOptions): Promise<void> {
  const repair = repairJournal((await locate(options)).stateDir);
  if (!repair) return print('The journal is whole; nothing was changed.');
  const { keptAt, lostBytes } = repair;
  print(
    `The journal is repaired. The damaged one is kept as ${keptAt}.`,
    lostBytes === 0
      ? 'Its snapshot knew all that the damaged records did, so no work is lost; only their details are.'
      : `${lostBytes} bytes of records are lost. "spflow adopt" takes back the finished work that they held, and a --force among them must be given again.`,
  );
}
