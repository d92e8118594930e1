import path from 'node:path';
import type { Environment } from '../../core/environment';

const CREDENTIALS = [
  '.ssh .gnupg .aws .azure .oci .kube .docker .netrc .git-credentials .password-store .vault-token .pgpass .my.cnf',
  '.npmrc .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .terraform.d/credentials.tfrc.json',
  '.claude.json .claude/.credentials.json .codex/auth.json .local/share/keyrings .cache/huggingface/token',
  '.bash_history .zsh_history .mozilla Library/Keychains',
].flatMap((line) => line.split(' '));

const CREDENTIALS_IN_CONFIG = 'gcloud gh glab-cli git/credentials op rclone temporalio google-chrome chromium'.split(
  ' ',
);

const CREDENTIAL_VARIABLES = ['SSH_AUTH_SOCK', 'GOOGLE_APPLICATION_CREDENTIALS', 'AWS_SHARED_CREDENTIALS_FILE'];

const START_UP_FILES = [
  '.claude .gitconfig .config/git .config/fish .config/systemd .config/autostart Library/LaunchAgents',
  '.profile .bashrc .bash_profile .bash_login .bash_logout .zshenv .zprofile .zshrc .zlogin',
].flatMap((line) => line.split(' '));

export function credentialPaths(userHome: string, env: Environment): string[] {
  const configs = [path.join(userHome, '.config'), env.XDG_CONFIG_HOME ?? ''];
  return [
    ...CREDENTIALS.map((name) => path.join(userHome, name)),
    ...configs.flatMap((folder) => CREDENTIALS_IN_CONFIG.map((name) => path.join(folder, name))),
    ...CREDENTIAL_VARIABLES.map((name) => env[name] ?? ''),
  ].filter((file) => path.isAbsolute(file));
}

/** These run outside any sandbox. They need protecting when the home folder itself is writable. */
export function startUpPaths(userHome: string): string[] {
  return START_UP_FILES.map((name) => path.join(userHome, name));
}
