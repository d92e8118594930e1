import { withInput } from '../../../src/agent/context/conversation';
import { applyPlan } from '../../../src/agent/context/layers';
import { mediaHoldersIn } from '../../../src/agent/context/media';
import { repaired } from '../../../src/agent/context/repair';
import { turnRequest } from '../../../src/agent/context/request';
import { tokensIn, withinRoundBudget } from '../../../src/agent/context/size';
import { conversationOf, round, setupWith, user } from './transcripts';

const pdf = (pages: number, data = `PDF${pages}`) => [{ mediaType: 'application/pdf', data, pages }];
const attached = (media: object[]) => ({ kind: 'note', turn: 0, text: 'Attached.', media });
const pagesLeft = ({ parts }) => mediaHoldersIn(parts).map(({ media }) => media[0].pages);

test('a PDF weighs by its pages, read or attached, and a microcompact frees them', async () => {
  const view = conversationOf([attached(pdf(2)), user('Go.'), round(1, { media: pdf(10) })]);
  expect(tokensIn(view)).toBeCloseTo(12 * 3500, -3);

  const compactor = { outputs: { keep: async () => 'file' } };
  const cleared = await applyPlan(view, { layer: 'microcompact', groups: [[2]] }, compactor);
  expect(pagesLeft(cleared.view)).toEqual([2]);
  expect(cleared.applied.freedTokens).toBeCloseTo(35_000, -3);
});

test.each([
  ['pages', [pdf(15), pdf(14), pdf(3)], [15, undefined, 3]],
  ['bytes', [pdf(1, 'A'.repeat(9e6)), pdf(2, 'A'.repeat(9e6)), pdf(3)], [1, undefined, 3]],
])('what comes between two answers cannot fill the request with %s', async (_, media, kept) => {
  const results = await withinRoundBudget(
    media.map((one) => round(1, { media: one }).results[0]),
    setupWith(),
    {},
  );
  const { parts } = withInput(conversationOf([]), { results: [], prose: media.map(attached), effects: [] });

  for (const holders of [results, parts]) {
    expect(holders.map((holder) => holder.media?.[0].pages)).toEqual(kept);
    expect(holders[1].text).toContain('no room');
  }
});

test.each([
  ['media', ['messages.0.content.1.pdf.source'], [2, 3]],
  ['media', [], [1, 2]],
  ['bytes', [], [3]],
])('a request that is refused for its %s at %j keeps the PDFs %j', (what, paths, kept) => {
  const view = conversationOf([
    attached(pdf(1)),
    user('Go.'),
    round(1, { media: pdf(2) }),
    round(2, { media: pdf(3) }),
  ]);
  const mended = repaired(view, { kind: 'rejected', what, paths, said: 'No.' }, turnRequest(view, false));

  expect(pagesLeft(mended)).toEqual(kept);
  expect(JSON.stringify(mended.parts)).toContain('The PDF was removed, because the API refused it: No.');
});
