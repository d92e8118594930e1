// A worker with tools whose "remote system" is the folder that REMOTE names.
const fs = require('node:fs');
const path = require('node:path');
const { createWorker, defineTool, z } = require('../../..');

const remote = (name) => path.join(process.env.REMOTE, name);
const record = (line) => fs.appendFileSync(remote('ledger'), `${line}\n`);
const has = (line) => fs.existsSync(remote('ledger')) && fs.readFileSync(remote('ledger'), 'utf8').includes(line);

function crashOnce(name) {
  if (fs.existsSync(remote(`crashed-${name}`))) return;
  fs.writeFileSync(remote(`crashed-${name}`), '');
  process.kill(process.pid, 'SIGKILL');
}

const tool = (name, traits) =>
  defineTool({
    name,
    description: 'Sends.',
    input: z.object({ id: z.string(), crash: z.enum(['before', 'after']).optional() }),
    run({ id, crash }) {
      if (crash === 'before') crashOnce(id);
      record(`sent ${id}`);
      if (crash === 'after') crashOnce(id);
      return { text: `Sent ${id}.` };
    },
    ...traits,
  });

const tools = [
  tool('Plain'),
  tool('Idempotent', { isIdempotent: true }),
  tool('Checked', {
    precondition: ({ id }) => (has(`sent ${id}`) ? 'It was sent before.' : undefined),
    statusCheck: ({ id }) => (has(`sent ${id}`) ? { text: `Found ${id}.` } : 'not_done'),
  }),
  tool('Guarded', {
    dryRun: ({ id }) => `Would send ${id}.`,
    precondition: () => (fs.existsSync(remote('frozen')) ? 'The system is frozen.' : undefined),
    postcondition: ({ id }) => (id === 'flawed' ? 'it bounced.' : undefined),
    compensation: {
      describe: ({ id }) => `Recall ${id}`,
      async run({ id }) {
        if (id === 'stuck') throw new Error('Too late.');
        record(`recalled ${id}`);
      },
    },
  }),
  tool('Asking', {
    access: () => ({ kind: 'harmless' }),
    isReadOnly: () => true,
    isConcurrencySafe: () => true,
    questions: () => [{ question: 'Sure?', options: [{ label: 'yes' }, { label: 'no' }] }],
    run: (_, { answers }) => ({ text: JSON.stringify(answers) }),
  }),
];

void createWorker({ tools }).then((worker) => worker.run());
