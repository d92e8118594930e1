import fs from 'node:fs';
import { draftIn } from '../../../src/features/batch/drafting/draft';
import { projectionOf } from '../../../src/features/batch/rehearsal/projection';
import { scratch } from '../../support/scratch';

const JOB = '# Why.\nprompt: Fix {{item}}.\nitems: [007]\n';

function draft(answer: string) {
  const folder = scratch();
  fs.symlinkSync(scratch({ notes: 'private' }).path('notes'), folder.path('link'));
  return draftIn(answer, 'fix it\nsandbox: false', { file: folder.path('job.yaml'), root: folder.dir });
}

describe("an agent's job", () => {
  test.each([
    ['bare', JOB],
    [
      'among words and other blocks',
      `Run:\n\`\`\`sh\nls\n\`\`\`\nThe job:\n\`\`\`yaml\n${JOB}\`\`\`\nOr:\n\`\`\`yaml\ncanary: 1\n\`\`\``,
    ],
    ['with CRLF', `\`\`\`\n${JOB}\`\`\`\n`.replaceAll('\n', '\r\n')],
    ['as JSON', '{"prompt": "Fix {{item}}.", "items": ["007"]}'],
  ])('is found %s, and is held to the sandbox', async (_, answer) => {
    const { job, text } = await draft(answer);

    expect(job).toMatchObject({ prompt: 'Fix {{item}}.', items: ['007'], sandbox: true });
    expect(text).toMatch(/^# Written by `longhaul plan` for: fix it sandbox: false\n/);
  });

  test('keeps its comments, and a fence in its prompt', async () => {
    const { job, text } = await draft('```yaml\n# Why.\nprompt: |\n  ```js\n  a()\n  ```\nitems: [a]\n```');

    expect([job.prompt, text.includes('# Why.')]).toEqual(['```js\na()\n```\n', true]);
  });

  test('may allow what the sandbox confines', async () => {
    const { job } = await draft(
      `${JOB}allowedTools: [Bash, 'Edit(src/**)']\ntrust: false\nverify: x\ntestReport: /tmp/r.xml`,
    );

    expect(job.allowedTools).toEqual(['Bash', 'Edit(src/**)']);
  });

  test.each([
    'sandbox: false',
    'trust: true',
    'bare: true',
    'passEnv: [TOKEN]',
    'addDir: [/srv]',
    'mcpConfig: servers.json',
    'permissionMode: bypassPermissions',
    'isolation: none',
    'maxBudgetUsd: none',
    'deliver: {}',
    'repo: /srv/other',
    "mayEditChecks: ['**']",
    "allowedTools: ['Bash,Edit(~/**)']",
    "allowedTools: ['Read(../**)']",
    "allowedTools: ['WebFetch(domain:example.com)']",
    'playbook: ../notes',
    'playbook: link',
  ])('may not have %s', async (line) => {
    await expect(draft(`${JOB}${line}`)).rejects.toThrow(new RegExp(`^Only the user.*${line.split(':')[0]}`));
  });

  test('may hide nothing from its reader', async () => {
    await expect(draft(`${JOB}verify: "true \u202E"`)).rejects.toThrow(/invisible/);
  });
});

describe('a projection', () => {
  const sample = { totalUsd: 4, costsUsd: [1, 1, 1, 1], elapsedMs: 60_000, concurrency: 8, left: 96 };
  const width = (changes: object) => {
    const { low, high } = projectionOf({ ...sample, ...changes }).costUsd;
    return high / low;
  };

  test('scales the cost by the items, and the time by how many run at once', () => {
    const { costUsd, durationMs } = projectionOf(sample);

    expect([costUsd.likely, durationMs.likely]).toEqual([100, 12 * 60_000]);
    expect(durationMs.high).toBe(24 * 60_000);
  });

  test('is never sure, and is less so with fewer items, unlike ones, or more findings in the rest', () => {
    expect(width({})).toBeGreaterThan(2);
    for (const changes of [{ costsUsd: [4] }, { costsUsd: [0.1, 0.1, 0.1, 3.7] }, { findingsRatio: 100 }])
      expect(width(changes)).toBeGreaterThan(width({}));
  });
});
