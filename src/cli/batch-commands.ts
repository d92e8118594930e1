// The names and flags of the commands that are about batches.
import { type Command, Option } from 'commander';
import { dollarsOrNone, formatOption, lazy, passEnvOption, wholeNumber } from './options';

export function addBatches(program: Command): void {
  program
    .command('plan')
    .description('have a read-only agent study this repository and write a job file')
    .argument('<sentence>', 'what the job should achieve')
    .addOption(formatOption('json'))
    .option('--out <file>', 'where to write the job', 'job.yaml')
    .option('--force', 'overwrite that file')
    .option('--rehearse <count>', 'then run so many items, show their diffs, and project the cost of all', wholeNumber)
    .option('--resume <id>', 'have the session of an earlier plan revise its job')
    .option('--model <id>', 'the model that plans')
    .option('--max-budget-usd <dollars>', 'for the planning, or none (default: 50)', dollarsOrNone)
    .action(lazy('plan', () => import('./commands/plan.js')));
  program
    .command('batch')
    .description('run a job over many items and follow it')
    .argument('[jobfile]', 'YAML or JSON')
    .addOption(formatOption('json'))
    .addOption(new Option('--dry-run', 'show the plan and spend nothing').conflicts(['retry', 'rehearse']))
    .option('--rehearse <count>', 'run only so many items, show their diffs, and project the cost of all', wholeNumber)
    .option('--fresh', 'do not go on from a rehearsal of this job')
    .option('--batch-id <id>', 'the id of the batch, and of its workflow')
    .option('--detach', 'print the id once the job is accepted, and leave the batch running')
    .option('--retry <id>', 'run again what did not succeed in that batch, with the job file if one is given')
    .option('--guidance <text>', 'add to the prompts of a retry')
    .option('--model <id>', "use this instead of the job's")
    .addOption(passEnvOption())
    .option(
      '--max-budget-usd <dollars>',
      'pause once this much is spent, or none (default: 5 an item, and at least 50)',
      dollarsOrNone,
    )
    .option('--deadline <when>', 'pause after a duration, or at a time')
    .option('--approval-timeout <duration>', 'how long a call waits for approval before it is denied')
    .action(lazy('batch', () => import('./commands/batch.js')));
  program
    .command('report')
    .description('write the HTML report of a batch, and print its path')
    .argument('<id>', 'the id of a batch')
    .option('--output <file>', "by default, in the batch's own folder")
    .action(lazy('report', () => import('./commands/report.js')));
  program
    .command('playbook')
    .description('print what a batch has learnt, or change it')
    .argument('<id>', 'the id of a batch')
    .addOption(new Option('--edit', 'open it in your editor').conflicts('set'))
    .option('--set <file>', 'replace it with this file')
    .action(lazy('playbook', () => import('./commands/playbook.js')));
  program
    .command('deliver')
    .description('open the pull requests of a batch that has ended, or go on with them')
    .argument('<id>', 'the id of a batch')
    .addOption(formatOption('json'))
    .option('--dry-run', 'show the split and send nothing')
    .option('--detach', 'print the id once the delivery is accepted, and leave it running')
    .addOption(new Option('--forge <kind>', "use this instead of the job's").choices(['github', 'gitea']))
    .addOption(
      new Option('--split-by <what>', "use this instead of the job's").choices([
        'none',
        'item',
        'folder',
        'codeowners',
      ]),
    )
    .option('--remote <name>', "use this instead of the job's")
    .option('--base <branch>', "use this instead of the job's")
    .option('--max-files <count>', 'in one pull request', wholeNumber)
    .option('--max-open <count>', 'pull requests at a time', wholeNumber)
    .option('--follow <duration>', 'answer CI and reviews for this long, such as 7d')
    .option('--max-budget-usd <dollars>', 'for the batch and its fixes together', dollarsOrNone)
    .action(lazy('deliver', () => import('./commands/deliver.js')));
}
