type: Transformer
name: sentence-transformers/all-MiniLM-L6-v2 # on the Hugging Face Hub, or a folder
max_length: 128 # tokens read of each text
fine_tune: false
learning_rate: 0.00005 # of the network, when it is fine-tuned
patience: 1 # replaces optimizer.patience when it is fine-tuned
