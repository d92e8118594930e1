export { permissionKeysSchema } from './settings';
