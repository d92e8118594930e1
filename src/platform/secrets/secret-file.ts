export { isSecretFile, secretsInFile } from './secret-files';
