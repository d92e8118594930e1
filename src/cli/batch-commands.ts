// The names and flags of the commands that are about batches.
import { type Command, Option } from 'commander';
import { approvalTimeoutOption, dollarsOrNone, formatOption, lazy, passEnvOption, wholeNumber } from './options';

const OVERRIDE = "override that field of the job's `deliver`";

export function addBatches(program: Command): void {
  program
    .command('plan')
    .description('have a read-only agent write a job file')
    .argument('<sentence>', 'what the job should achieve')
    .addOption(formatOption('json'))
    .option('--out <file>', 'where to write the job', 'job.yaml')
    .option('--force', 'overwrite that file')
    .option('--rehearse <count>', 'then rehearse the job on this many items', wholeNumber)
    .option('--resume <id>', 'revise an earlier plan')
    .option('--model <id>', 'the model that plans')
    .option('--max-budget-usd <dollars>', 'the budget for planning, or none (default: 50)', dollarsOrNone)
    .action(lazy('plan', () => import('./commands/plan.js')));
  program
    .command('batch')
    .description('run a job over many items and follow it')
    .argument('[jobfile]', 'YAML or JSON')
    .addOption(formatOption('json'))
    .addOption(
      new Option('--dry-run', "try the job's commands, show the plan, and spend nothing").conflicts([
        'retry',
        'rehearse',
      ]),
    )
    .option(
      '--rehearse <count>',
      'run only this many items, show their diffs, and project the cost of all',
      wholeNumber,
    )
    .option('--fresh', 'ignore an earlier rehearsal')
    .option('--batch-id <id>', "the batch's id, and its workflow's")
    .option('--detach', 'print the id and leave it running')
    .option('--retry <id>', 'rerun what did not succeed there, optionally with a corrected job file')
    .option('--guidance <text>', 'add to the prompts of a retry')
    .option('--model <id>', "override the job's model")
    .addOption(passEnvOption())
    .option(
      '--max-budget-usd <dollars>',
      'pause once this much is spent, or none (default: 5 an item, and at least 50)',
      dollarsOrNone,
    )
    .option('--deadline <when>', 'pause after a duration, or at a time')
    .addOption(approvalTimeoutOption())
    .action(lazy('batch', () => import('./commands/batch.js')));
  program
    .command('report')
    .description("write a batch's HTML report and print its path")
    .argument('<id>', 'the id of a batch')
    .option('--output <file>', 'where to write it')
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
    .description("open or follow an ended batch's pull requests")
    .argument('<id>', 'the id of a batch')
    .addOption(formatOption('json'))
    .option('--dry-run', 'show the split and send nothing')
    .option('--detach', 'print the id and leave it running')
    .addOption(new Option('--forge <kind>', OVERRIDE).choices(['github', 'gitea']))
    .addOption(new Option('--split-by <what>', OVERRIDE).choices(['none', 'item', 'folder', 'codeowners']))
    .option('--remote <name>', OVERRIDE)
    .option('--base <branch>', OVERRIDE)
    .option('--max-files <count>', OVERRIDE, wholeNumber)
    .option('--max-open <count>', OVERRIDE, wholeNumber)
    .option('--follow <duration>', OVERRIDE)
    .option('--max-budget-usd <dollars>', 'the budget for the batch and its fixes together', dollarsOrNone)
    .action(lazy('deliver', () => import('./commands/deliver.js')));
}
