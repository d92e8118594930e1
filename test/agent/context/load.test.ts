import { loadOf } from '../../../src/agent/context/load';
import { calibrated, tokensIn, withinRoundBudget, workingWindow } from '../../../src/agent/context/size';
import { Outputs } from '../../../src/platform/store/outputs';
import { scratch } from '../../support/scratch';
import { conversationOf, round, roundsOf, setupWith, user } from './transcripts';

test("the working window is the model's less the output reserve, and at most maxTokens", () => {
  expect(workingWindow(setupWith())).toBe(200_000);
  expect(workingWindow(setupWith({ maxTokens: 2_000_000 }))).toBe(980_000);
  expect(workingWindow(setupWith({}, 'claude-haiku-4-5'))).toBe(180_000);
});

describe('the size of a request', () => {
  const sent = conversationOf([user('Work.'), ...roundsOf(10, { text: 'x'.repeat(4000) })]);

  test.each([7000, 15_000, 60_000])(
    'is the %d tokens that the API counted, and an estimate of what is new',
    (count) => {
      const counted = { ...sent, gauge: calibrated(sent, count) };
      const grown = { ...counted, parts: [...sent.parts, round(11, { text: 'x'.repeat(4000) })] };
      expect(tokensIn(counted)).toBe(count);
      expect(tokensIn(grown) - count).toBeGreaterThan(600);
      expect(tokensIn(grown) - count).toBeLessThan(2700);
    },
  );

  test.each([0, 12])("does not follow a gateway's count of %d, which cannot be right", (count) => {
    expect(tokensIn({ ...sent, gauge: calibrated(sent, count) })).toBe(tokensIn(sent));
  });
});

test('a round is spent if it only searched, or read what was read again or cleared, and said little', () => {
  const read = (file_path: string) => ({ name: 'Read', input: { file_path } });
  const cases = [
    [round(1, { name: 'Grep' }), true],
    [round(2, { name: 'Grep', words: 'A finding. '.repeat(30) }), false],
    [round(3, { name: 'Edit' }), false],
    [round(4, read('again')), true],
    [round(5, read('again')), false],
    [round(6, read('deleted')), false],
    [round(7, { ...read('deleted'), status: 'error' }), false],
    [{ ...round(8, read('cleared')), isCleared: true }, true],
  ];
  const { items } = loadOf(conversationOf(cases.map(([part]) => part)));
  expect(items.map(({ isSpent }) => isSpent)).toEqual(cases.map(([, isSpent]) => isSpent));
});

test('a read counts as used until the last change to its file', () => {
  const touching = (turn, kind, path) => round(turn, { effects: [{ kind, path, hash: '' }] });
  const parts = [
    touching(1, 'file_read', '/a'),
    touching(2, 'file_read', '/b'),
    touching(3, 'file_written', '/a'),
    touching(4, 'file_written', '/a'),
  ];
  expect(loadOf(conversationOf(parts)).items.map(({ usedAt }) => usedAt)).toEqual([4, undefined, undefined, undefined]);
});

describe("a round's results", () => {
  async function shownOf(texts: string[], context?: object) {
    const folder = scratch();
    const results = texts.flatMap((text, index) => round(index, { text }).results);
    const fitted = await withinRoundBudget(results, setupWith(context), new Outputs(folder.dir));
    return { folder, shown: fitted.map(({ text }) => text) };
  }

  test('give way longest first, and only until they fit', async () => {
    const texts = [40_000, 49_000, 100, 45_000, 44_000].map((length) => 'x'.repeat(length));
    const { folder, shown } = await shownOf(texts);
    expect(shown.map((text, index) => text === texts[index])).toEqual([true, false, true, true, true]);
    expect(shown[1]).toContain(folder.path('call_1.txt'));
    expect(folder.read('call_1.txt')).toBe(texts[1]);
  });

  test('take at most a quarter of a small window, in whatever script', async () => {
    const [latin, chinese] = ['x'.repeat(15_000), '文'.repeat(15_000)];
    expect((await shownOf([latin], { maxTokens: 20_000 })).shown).toEqual([latin]);
    expect((await shownOf([chinese], { maxTokens: 20_000 })).shown[0]).toContain('[Cut here');
  });
});
