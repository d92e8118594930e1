import type { ReportData } from '../../../../src/features/batch/report/data';
import type { ReportItem } from '../../../../src/features/batch/report/items';
import { reportPage } from '../../../../src/features/batch/report/page';

const AREAS = 'auth billing cart search mailer ledger uploads gateway metrics i18n'.split(' ');
const KINDS = 'api client core worker ui-components store cli schema'.split(' ');

const diffOf = (item: string) => `diff --git a/${item}/src/index.js b/${item}/src/index.js
index 3f1c2aa..9be04d1 100644
--- a/${item}/src/index.js
+++ b/${item}/src/index.js
@@ -1,6 +1,6 @@
-var config = require('./config');
-var retries = 0;
+const config = require('./config');
+let retries = 0;
 function connect(options) {
-  var url = options.url || config.url;
+  const url = options.url || config.url;
   return open(url, retries++);
 }
`;

function outcome(item: string, n: number): Partial<ReportItem> {
  const ref = `refs/longhaul/no-var/${n}`;
  const failure = (error: string) => ({
    status: 'failed' as const,
    reason: `The check of ${item} exited with code 1.`,
    log: `> node test.js\n\n\x1b[32m✓\x1b[0m loads its settings\n\x1b[31m${error}\x1b[0m\n    at connect (/repo/${item}/src/index.js:${n}:9)\n\nnpm error code 1\n`,
    ref,
  });
  const untouched = { diff: undefined, log: undefined };
  if (n % 100 < 90 && n % 100 !== 7) return {};
  switch (n % 100) {
    case 7:
      return { status: 'conflict', reason: `It conflicts with the branch in ${item}/package.json.`, ref };
    case 90:
    case 91:
    case 92:
    case 93:
      return failure(`TypeError: Assignment to constant variable at ${item}/src/index.js:${n}`);
    case 94:
    case 95:
      return { ...failure(`Error: Cannot find module '@shop/fixtures-${n}'`), baseline: 'failing' };
    case 96:
      return n < 300
        ? { status: 'failed', reason: `It changed ${item}/test.js, which is protected.`, ref }
        : failure(`ReferenceError: Cannot access 'pool' before initialization`);
    case 97:
      return {
        status: 'skipped',
        reason: `It depends on packages/base-${n}, which failed.`,
        ...untouched,
        answer: undefined,
        baseline: undefined,
        costUsd: 0,
      };
    default:
      return { status: 'unchanged', reason: 'The agent changed nothing.', ...untouched };
  }
}

/** A migration as it might look in the morning: most items merged, and a few kinds of trouble. */
export function overnight(count: number): ReportData {
  const items = Array.from({ length: count }, (_, n): ReportItem => {
    const item = `packages/${AREAS[n % 10]}-${KINDS[Math.floor(n / 10) % 8]}${n < 80 ? '' : `-v${Math.floor(n / 80) + 1}`}`;
    return {
      item,
      status: 'merged',
      reason: 'The check passed on the branch.',
      baseline: 'passing',
      costUsd: 0.04 + ((n * 37) % 29) / 100,
      answer: 'I replaced three declarations. `retries` is assigned again in connect(), so it became let.',
      diff: diffOf(item),
      log: '✓ loads its settings\n✓ reconnects after an error\n2 passed\n',
      link: `http://localhost:8233/namespaces/default/workflows/no-var-${n}`,
      ...outcome(item, n),
    };
  });
  return {
    batchId: 'no-var-7f3a91',
    link: 'http://localhost:8233/namespaces/default/workflows/no-var-7f3a91',
    prompt: 'Replace var with let or const in {{item}}. Keep the behaviour the same, and leave the tests alone.',
    cwd: '/home/ada/shop',
    branch: 'no-var',
    batches: ['no-var-7f3a91'],
    writtenAt: Date.UTC(2026, 0, 2, 7),
    hasEnded: true,
    workflow: { kind: 'no_server' },
    costUsd: items.reduce((sum, { costUsd }) => sum + costUsd, 0),
    itemsOverTime: [],
    spending: { byModel: [], overTime: [] },
    items,
  };
}

/** The report of a few items, which have failed unless they say otherwise. */
export function pageOf(items: Partial<ReportItem>[], changes: Partial<ReportData> = {}) {
  const filled = items.map((item): ReportItem => ({ item: 'a', status: 'failed', reason: '', costUsd: 0, ...item }));
  return reportPage({ ...overnight(0), items: filled, ...changes });
}
