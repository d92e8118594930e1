// The names and flags of the commands that set up a project or this machine.
import { type Command, Option } from 'commander';
import type * as Plugins from './commands/plugin';
import { formatOption, lazy, mcpConfigOption, pluginDirOption } from './options';

export function addExtensions(program: Command): void {
  program
    .command('catalog')
    .description('list the agents, skills and tools available here')
    .addOption(formatOption('json'))
    .option('--trust', "start the project's MCP servers too")
    .addOption(mcpConfigOption())
    .addOption(pluginDirOption())
    .action(lazy('catalog', () => import('./commands/catalog.js')));

  const mcp = program.command('mcp').description('manage the logins of MCP servers');
  for (const [verb, description] of [
    ['login', 'authorise Longhaul with a server that uses OAuth'],
    ['logout', "forget a server's tokens"],
  ] as const) {
    mcp
      .command(verb)
      .description(description)
      .argument('<name>', 'the name of the server')
      .addOption(mcpConfigOption())
      .addOption(pluginDirOption())
      .action(lazy(verb, () => import('./commands/mcp.js')));
  }

  program
    .command('trust')
    .description("let this folder's own hooks, MCP servers and allow rules apply")
    .option('--revoke', 'take that back')
    .action(lazy('trust', () => import('./commands/trust.js')));
}

export function addPlugins(program: Command): void {
  const load = (): Promise<typeof Plugins> => import('./commands/plugin.js');
  const plugin = program
    .command('plugin')
    .description('install skills, agents, hooks and MCP servers from marketplaces');
  for (const [verb, description] of [
    ['install', 'show what a plugin runs, and install it'],
    ['update', 'show what has changed, and install the latest version'],
  ] as const) {
    plugin
      .command(verb)
      .description(description)
      .argument('<name>', 'NAME or NAME@MARKETPLACE')
      .option('--yes', 'do not ask')
      .action(lazy(verb, load));
  }
  plugin.command('uninstall').description('remove a plugin').argument('<name>').action(lazy('uninstall', load));
  plugin
    .command('list')
    .description('list the plugins that load here')
    .option('--available', 'list what the marketplaces offer instead')
    .addOption(formatOption('json'))
    .action(lazy('list', load));

  const marketplace = plugin.command('marketplace').description('manage where plugins come from');
  marketplace
    .command('add')
    .description('add a marketplace from a folder, a git URL or owner/repo')
    .argument('<source>', "a folder, a git URL with an optional #ref, or GitHub's owner/repo")
    .action(lazy('addMarketplace', load));
  marketplace.command('list').description('list the marketplaces').action(lazy('listMarketplaces', load));
  marketplace
    .command('update')
    .description('fetch one marketplace again, or all')
    .argument('[name]')
    .action(lazy('updateMarketplaces', load));
  marketplace
    .command('remove')
    .description('forget a marketplace, and uninstall its plugins')
    .argument('<name>')
    .action(lazy('removeMarketplace', load));
}

export function addUpkeep(program: Command): void {
  program
    .command('tutorial')
    .description('open a shell in a sample project with a scripted model, which needs no key')
    .action(lazy('tutorial', () => import('./commands/tutorial.js')));
  program
    .command('init')
    .description('set Longhaul up, and say what it finds here')
    .action(lazy('init', () => import('./commands/init.js')));
  program
    .command('doctor')
    .description('check the key, server, worker, git and sandbox')
    .addOption(formatOption('json'))
    .action(lazy('doctor', () => import('./commands/doctor.js')));
  program
    .command('gc')
    .description('remove what no session needs')
    .option('--older-than <duration>', 'also remove closed sessions and batches untouched for this long, such as 30d')
    .option('--dry-run', 'say what would go, and remove nothing')
    .addOption(formatOption('json'))
    .action(lazy('gc', () => import('./commands/gc.js')));

  program
    .command('worker')
    .description('run one worker in the foreground')
    .action(lazy('worker', () => import('./commands/services.js')));
  program
    .command('up')
    .description('start the background server and worker')
    .option('--at-login', 'also start them at each login; this saves the API key in a private file')
    .addOption(new Option('--saved-environment <file>').conflicts('atLogin').hideHelp())
    .action(lazy('start', () => import('./commands/services.js')));
  program
    .command('down')
    .description('stop both; sessions go on when they are back')
    .option('--at-login', 'also stop starting them at login, and delete the saved key')
    .action(lazy('stop', () => import('./commands/services.js')));
}
