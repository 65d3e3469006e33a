storage: file_storage
